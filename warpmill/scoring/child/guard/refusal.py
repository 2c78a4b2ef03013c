"""How the guard refuses an answer."""

import traceback
from typing import NoReturn, Self

# The guard keeps its checks among an answer's globals under this name, which no Python source can spell.
GUARD = "<guard>"
# The file name of the code in a `wp.static`. Warp itself adds the line to an error from there.
STATIC_FILE = "<static>"

_RULE = "A kernel module may hold only imports, constants, types, structs, enums, Warp functions and one kernel"


class KernelModuleError(Exception):
    """The answer does something that a kernel module has no need of."""


def refuse(action: str) -> NoReturn:
    """Raise an error that says what the answer did, and on which of its lines."""
    stack = traceback.walk_stack(None)
    place = next(((frame.f_code.co_filename, line) for frame, line in stack if GUARD in frame.f_globals), None)
    where = f"line {place[1]}: " if place and place[0] != STATIC_FILE else ""
    raise KernelModuleError(f"{where}it {action}. {_RULE}")


class Withheld:
    """What an answer gets in place of a value that it may not have. It can be named and passed on, but not used.

    So an import that is never used does no harm, and neither does `Optional[np.ndarray]` in a launcher's signature.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def _same(self, _: object) -> Self:
        return self

    def _refuse(self, *_: object) -> NoReturn:
        refuse(f"uses `{self.name}`")

    __getitem__ = __or__ = __ror__ = _same
    __call__ = __bool__ = __iter__ = __float__ = __index__ = _refuse

    def __repr__(self) -> str:
        return f"`{self.name}`"
