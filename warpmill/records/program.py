"""What a capture learned of how a program uses a kernel. It is stored in the JSON of the kernel's captured launch."""

import json
import re
from dataclasses import dataclass
from typing import NamedTuple

# The `role` in the `mismatch` of a check whose fault is the program's, and how the fault's words begin.
PROGRAM_ROLE, PROGRAM_FAULT = "program", "the program's fault: "
_PARTICULARS = re.compile(r" \(launch at .*?\)(?=; |$)", re.DOTALL)


class ProgramFault(NamedTuple):
    # Whether the results are right, and only the gradient is wrong.
    of_gradient: bool
    # What is wrong, in words that have nothing of the program's but the names of the kernel's parameters.
    what: str
    # The launch, as "FILE:LINE".
    place: str
    # The threads and indices that show it, or what else was involved.
    example: str = ""

    def __str__(self) -> str:
        return f"{PROGRAM_FAULT}{self.what} (launch at {', '.join(filter(None, (self.place, self.example)))})"


def without_particulars(detail: str) -> str:
    """Take the program's paths and numbers out of the faults in a check's detail."""
    return _PARTICULARS.sub("", detail)


@dataclass(frozen=True, kw_only=True)
class Usage:
    faults: tuple[ProgramFault, ...] = ()
    # Whether some launch wants a gradient, and if so, the float arrays for which none does.
    wants_gradient: bool = True
    without_grad: tuple[str, ...] = ()
    # Whether a tape records the launches that want one.
    on_tape: bool = True
    # Where the stored launch was made, if its arrays share memory.
    place: str = ""

    @property
    def wants_every_gradient(self) -> bool:
        return self.wants_gradient and self.on_tape and not self.without_grad

    def added_to(self, launch: str | None) -> str:
        """Add this to a launch's JSON. With no launch, the JSON has nothing else, and inputs are searched for."""
        return f'{launch[:-1] + "," if launch else "{"}"usage":{json.dumps(vars(self))}}}'

    @classmethod
    def of(cls, launch: str | None) -> "Usage":
        found = json.loads(launch or "{}").get("usage")
        if found is None:
            return cls()
        faults = tuple(ProgramFault(*fault) for fault in found["faults"])
        return cls(**found | {"faults": faults, "without_grad": tuple(found["without_grad"])})


def has_arguments(text: str | None) -> bool:
    """Tell whether the JSON of a launch or a test case has arguments, and not only a `Usage`."""
    return text is not None and not text.startswith('{"usage":')
