"""Lets a run finish its step and save when it is asked to stop."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from ppseg_repro.backend.workers import STOP_SIGNALS


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Turn the first Ctrl-C, SIGTERM or SIGHUP into a flag. A second Ctrl-C stops at once."""
    requested = threading.Event()

    def request(number: int, _frame: Any) -> None:
        if not requested.is_set():
            requested.set()
            with suppress(OSError):  # Not print, which the signal may have interrupted.
                os.write(2, b"\nSaving, then stopping. Another Ctrl-C stops at once.\n")
        elif number == signal.SIGINT:
            raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    # Under nohup, a closed terminal is not a request to stop.
    heeded = [
        each
        for each in STOP_SIGNALS
        if each.name != "SIGHUP" or signal.getsignal(each) != signal.SIG_IGN
    ]
    previous = {each: signal.signal(each, request) for each in heeded if in_main_thread}
    try:
        yield requested
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
