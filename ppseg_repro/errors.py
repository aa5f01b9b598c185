"""The errors that commands show as one message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class UserError(Exception):
    """Something the user can mend. The message names the file or flag, the cause and the fix."""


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
