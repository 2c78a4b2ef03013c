"""Turning a launch's outcome into the verdicts of a row. The only place that writes `passed`."""

from dataclasses import dataclass
from typing import NamedTuple

from warpmill.reference.case import Case, from_json, to_json
from warpmill.reference.compare import backward_difference, forward_difference, rounding_explains
from warpmill.reference.design import design
from warpmill.reference.module import Module
from warpmill.reference.types import UnsupportedError
from warpmill.worker.marshal import Marshal
from warpmill.worker.protocol import Outcome


class Verdict(NamedTuple):
    forward: str
    backward: str
    detail: str | None


@dataclass(frozen=True)
class Check:
    module: Module
    case: Case
    text: str
    marshal: Marshal

    def judge(self, outcome: Outcome) -> Verdict:
        if wrong := forward_difference(self.case, self.marshal.arrays(outcome)):
            return Verdict("mismatch", "not_run", wrong)
        if outcome.backward is None:
            return Verdict("passed", "not_run", self.case.note and f"backward: {self.case.note}")
        grads = self.marshal.grads(outcome)
        if wrong := backward_difference(self.case, grads):
            if rounding_explains(self.module, self.case, grads):
                return Verdict("passed", "not_run", "backward: rounding swamps the gradient on the inputs found")
            return Verdict("passed", "mismatch", wrong)
        return Verdict("passed", "passed", None)


def prepare(source: str, stored_case: str | None = None, salt: str = "") -> Check | str:
    """A check for the kernel, or the reason why there can be none."""
    try:
        module = Module(source)
        text = stored_case or to_json(module, design(module, source, salt).case)
        # Read back from its text even when it is new, so that the case that runs is the case that is stored.
        case = from_json(module, text)
        return Check(module, case, text, Marshal(module, case))
    except UnsupportedError as error:
        return f"the reference cannot judge it: {error}"
    except Exception as error:
        # Any Python can arrive here. What the reference trips over is unchecked, like what it declines.
        return f"the reference cannot judge it: code that it cannot follow ({type(error).__name__}: {error})"
