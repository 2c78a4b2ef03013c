"""Why a kernel, or its gradient, has no standalone form."""


class UntranslatableError(Exception):
    """The kernel uses something that has no standalone form. The message names it."""
