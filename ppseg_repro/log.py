"""Lines for the user. A closed terminal must not keep a run from saving, so these never fail."""

import sys
import time
from collections.abc import Iterable
from contextlib import suppress


def log(message: str) -> None:
    """A line of a long job's log, with the time."""
    with suppress(OSError):
        print(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}", flush=True)


def note(message: str) -> None:
    """Something that the user may not expect, on standard error."""
    with suppress(OSError):
        print(f"note: {message}", file=sys.stderr)


def with_progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """`items`, with a progress bar on a terminal."""
    if not sys.stderr.isatty():
        return items
    from tqdm import tqdm  # Slow to import.

    return tqdm(items, label, total, leave=False, delay=1)
