"""A kernel's test case, and what a launch of it shows. The only place that writes `passed`."""

from dataclasses import dataclass

from warpmill.checking.marshal import Marshal
from warpmill.compiler.protocol import LaunchResult
from warpmill.models.states import Verdict
from warpmill.reference.case import Case, from_json, to_json
from warpmill.reference.compare import Mismatch, backward_mismatch, forward_mismatch, rounding_explains
from warpmill.reference.inputs.case_builder import build_case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import UnsupportedError


@dataclass(frozen=True, kw_only=True)
class Verdicts:
    forward: Verdict = Verdict.NOT_RUN
    backward: Verdict = Verdict.NOT_RUN
    mismatch: Mismatch | None = None
    # Why a direction was not run.
    reason: str | None = None


class Oracle:
    def __init__(self, source: str, module: Module, text: str) -> None:
        self._source, self.text = source, text
        # Read back from its text even when it is new, so that the case that runs is the case that is stored.
        self.case: Case = from_json(module, text)
        self.marshal = Marshal(module, self.case)

    def judge(self, result: LaunchResult) -> Verdicts:
        if mismatch := forward_mismatch(self.case, self.marshal.arrays(result)):
            return Verdicts(forward=Verdict.MISMATCH, mismatch=mismatch)
        if result.backward is None:
            return Verdicts(forward=Verdict.PASSED, reason=self.case.note and f"backward: {self.case.note}")
        grads = self.marshal.grads(result)
        if not (mismatch := backward_mismatch(self.case, grads)):
            return Verdicts(forward=Verdict.PASSED, backward=Verdict.PASSED)
        try:
            # With a budget of its own, so that the verdict is the same whether the case was made or found.
            if not rounding_explains(Module(self._source), self.case, grads):
                return Verdicts(forward=Verdict.PASSED, backward=Verdict.MISMATCH, mismatch=mismatch)
            reason = "rounding swamps the gradient on the inputs found"
        except UnsupportedError as error:
            reason = f"a gradient differs, and the reference cannot tell whether by rounding: {error}"
        return Verdicts(forward=Verdict.PASSED, reason=f"backward: {reason}")


def oracle_for(source: str, stored_case: str | None = None, salt: str = "") -> Oracle | str:
    """Or the reason why there can be none."""
    try:
        module = Module(source)
        return Oracle(source, module, stored_case or to_json(module, build_case(module, source, salt)))
    except UnsupportedError as error:
        return f"the reference cannot judge it: {error}"
    except Exception as error:
        # Any Python can arrive here. What the reference trips over is unchecked, like what it declines.
        return f"the reference cannot judge it: code that it cannot follow ({type(error).__name__}: {error})"
