"""Paddle's data workers, made to start and end with their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Generator
from typing import Any

import paddle

from ppseg_repro.errors import UserError

STOP_SIGNALS = tuple(
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
)
"""Ctrl-C, a scheduler's request, and a closed terminal."""


class WorkerLost(UserError):
    """A data worker was killed."""


def loaded_by_workers(items: paddle.io.Dataset, workers: int) -> Generator[Any, None, None]:
    """Each item in order, its arrays as tensors. Other processes make them ahead of time."""
    loader = paddle.io.DataLoader(
        items, batch_size=None, num_workers=workers, worker_init_fn=_follow_parent
    )
    batches = iter(loader)
    if hasattr(batches, "_workers"):
        # Paddle's handler would raise wherever the parent is, even in the middle of an update.
        paddle.base.core._erase_process_pids(id(batches))
    try:
        yield from batches
    except (SystemError, RuntimeError, ValueError) as error:
        raise WorkerLost(
            "A data worker was killed, most likely for want of memory or of room in /dev/shm. "
            "Lower --num_workers."
        ) from error
    finally:
        batches._try_shutdown_all()  # At exit it would be left to SIGTERM, which they ignore.


def _follow_parent(_worker: int) -> None:
    """Leave it to the parent when to stop, and end when it is killed: Paddle's workers stay."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        paddle.base.core._cleanup_mmap_fds()  # Unread batches would stay in shared memory.
        os._exit(1)
