"""The error that reaches a user as one line, without a traceback."""


class WarpmillError(Exception):
    """Something that the user can understand and mend. The command exits with 1."""


class UsageError(WarpmillError, ValueError):
    """A bad argument or setting. The command exits with 2."""
