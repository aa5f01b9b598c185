"""The error that commands show as one message, without a traceback."""


class UserError(Exception):
    """Something the user can mend. The message names the file or flag, the cause and the fix."""
