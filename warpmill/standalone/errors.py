"""Why a kernel, or its gradient, has no standalone form."""


class UntranslatableError(Exception):
    """The kernel uses something that has no standalone form. The message names it."""


class NoFunctionError(UntranslatableError):
    """A helper takes or returns what no C function can, so its body must stand in the place of each call."""
