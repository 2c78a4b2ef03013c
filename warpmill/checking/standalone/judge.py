"""Prepares the launches of a kernel's standalone code, and judges their results. Only here does such code pass."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

from warpmill.checking.launches.plan import EDGES
from warpmill.checking.oracle import Oracle, circumstances
from warpmill.checking.standalone.marshal import PlainMarshal, bound
from warpmill.compiler.launch import SHARED_MEMORY, Launch, LaunchResult
from warpmill.compiler.standalone import Standalone
from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import Target
from warpmill.reference.case import Case
from warpmill.reference.compare import backward_mismatch, forward_mismatch
from warpmill.reference.machine.types import UnsupportedError
from warpmill.standalone.signature import SignatureError, function_name, read_signature

_NO_GRADIENTS = "its test case has no gradients to compare"
_MARSHALS = WeakKeyDictionary[Oracle, list[PlainMarshal]]()


@dataclass(frozen=True, kw_only=True)
class TextCheck:
    """What a check found out about standalone code."""

    forward: bool = False
    backward: bool = False
    # What is wrong with the first text that did not pass: the kind of fault, a colon, and the particulars.
    failure: str | None = None
    # Whether that showed only in a launch.
    launched: bool = False
    # Why the first text that did not pass could not be tested, which is no fault of that text.
    untested: str | None = None
    # Whether the failure is on a launch at the edges, which come after all others.
    at_an_edge: bool = False


@dataclass(frozen=True, kw_only=True)
class Runnable:
    """Standalone code that is ready for the compiler process."""

    text: Standalone
    launches: list[Launch]
    # The verdicts if all goes well.
    at_best: TextCheck

    def without_backward(self, at_best: TextCheck) -> "Runnable":
        parts = {name: part for name, part in self.text.parts.items() if name != "backward"}
        return Runnable(
            text=Standalone(parts=parts, functions={"forward": self.text.functions["forward"]}),
            launches=[replace(launch, adjoints=None) for launch in self.launches],
            at_best=at_best,
        )


def why_no_gradient(case: Case, on_gpu: bool) -> str | None:
    """Say why no backward kernel could pass on this ordinary case, or return None if one can."""
    if case.note or not case.expected_grads:
        return case.note or _NO_GRADIENTS
    return "on a GPU its results land in slots that vary" if on_gpu and case.in_order else None


def _marshals(oracle: Oracle) -> list[PlainMarshal]:
    """Return a marshal for each test case. They serve every text, and so last as long as the oracle."""
    if oracle not in _MARSHALS:
        _MARSHALS[oracle] = [PlainMarshal(oracle.module, case) for case in oracle.cases]
    return _MARSHALS[oracle]


def prepare(oracle: Oracle, code: StandaloneCode, target: Target, on_gpu: bool) -> Runnable | TextCheck:
    """Bind the code's kernels and lay out every launch, or return the verdicts on code that cannot be launched."""
    module, parts, kernels = oracle.module, {"prelude": code.prelude}, {}
    untested = None if code.backward is None else why_no_gradient(oracle.case, on_gpu)
    at_best = TextCheck(forward=True, backward=code.backward is not None and not untested, untested=untested)
    for direction, text in (("forward", code.forward), ("backward", code.backward))[: 1 + at_best.backward]:
        try:
            signature = read_signature(text or "", function_name(module.kernel.name, direction), code.text)
            if not signature.has_c_linkage:
                raise SignatureError(f'`{signature.name}` must be `extern "C"`')
            kernels[direction] = bound(signature, module, oracle.case, target, backward=direction == "backward")
            parts[direction] = text or ""
        except SignatureError as error:
            at_best = TextCheck(forward=direction == "backward", failure=f"it cannot be launched: {error}")
            if not at_best.forward:
                return at_best
    backward = kernels["backward"].bindings if at_best.backward else None
    try:
        launches = [marshal.plain_launch(kernels["forward"].bindings, backward) for marshal in _marshals(oracle)]
    except UnsupportedError as error:
        return TextCheck(untested=str(error))
    # On the host a thread sees all that lower ones have stored. In the other order, a missing barrier shows.
    launches = [replace(each, backwards=n % 2 == 1 and not each.in_order) for n, each in enumerate(launches)]
    functions = {direction: kernel.function for direction, kernel in kernels.items()}
    return Runnable(text=Standalone(parts=parts, functions=functions), launches=launches, at_best=at_best)


def _failure(oracle: Oracle, marshal: PlainMarshal, case: Case, result: LaunchResult, direction: str) -> str | None:
    """Say how one direction of one launch went wrong, or return None if it is right."""
    trace, where = result.traces.get(direction), case.where
    if direction == "forward":
        mismatch, changed = forward_mismatch(case, marshal.arrays(result)), None
    elif result.backward is not None:
        mismatch = backward_mismatch(case, marshal.grads(result))
        changed = marshal.changed_array(result.forward, result.backward)
    else:
        return None
    if trace and trace.deadlocked:
        words = "its threads wait at different barriers"
    elif mismatch:
        words, where = str(mismatch), circumstances(oracle.module, case, mismatch)
    elif changed:
        words = f"the backward pass changes `{changed}`, and should change only gradients"
    elif trace and trace.races:
        buffer = max(trace.races)
        words = f"its threads race on {'shared memory' if buffer == SHARED_MEMORY else f'`{marshal.name_of(buffer)}`'}"
    else:
        return None
    return f"where {where}: {words}" if where else words


def judge(oracle: Oracle, results: Sequence[LaunchResult], at_best: TextCheck) -> TextCheck:
    """Compare the results of every launch with its test case."""
    for direction in ("forward", "backward"):
        for marshal, case, result in zip(_marshals(oracle), oracle.cases, results, strict=True):
            if failure := _failure(oracle, marshal, case, result, direction):
                wrong = TextCheck(failure=f"it is wrong: {failure}", launched=True, at_an_edge=case.kind == EDGES)
                return replace(wrong, forward=direction == "backward")
    return at_best
