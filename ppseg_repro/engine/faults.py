"""Faults that a config causes far from where it is read."""

from collections.abc import Iterator
from contextlib import contextmanager

from ppseg_repro.errors import UserError


class Diverged(UserError):
    """A model's values are no longer finite."""


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Give one message for whatever a configured component raises; each has its own errors."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise UserError(f"{what}: {type(error).__name__}: {str(error).strip()}") from error
