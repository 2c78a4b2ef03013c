"""Decides whether the installed Warp may be used. A version that warpmill does not know must first pass a trial."""

from packaging.version import Version

from warpmill.checking.checker import check_kernels
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import MachineError
from warpmill.errors import WarpmillError
from warpmill.records.fingerprint import describe
from warpmill.records.results import CheckRequest
from warpmill.records.states import Verdict
from warpmill.records.targets import TARGETS, Target
from warpmill.records.warp_releases import KNOWN_VERSIONS, installed_warp
from warpmill.system.settings import Settings
from warpmill.system.text import headline

# It has what a change in Warp is likeliest to break: a struct, a helper, a loop, an atomic and a launch of two axes.
_PROBE = """import warp as wp


@wp.struct
class Spring:
    rest: wp.vec3
    stiffness: float


@wp.func
def energy(spring: Spring, at: wp.vec3):
    return spring.stiffness * wp.length_sq(at - spring.rest)


@wp.kernel
def probe(springs: wp.array[Spring], x: wp.array2d[wp.vec3], total: wp.array[float]):
    world, i = wp.tid()
    for k in range(2):
        wp.atomic_add(total, world, energy(springs[i], x[world, i] * float(k + 1)))
"""


def require_working_warp(settings: Settings) -> None:
    """Raise WarpmillError if the installed Warp is too old, or is unknown and fails a kernel on either target."""
    warp, oldest, newest = installed_warp(), KNOWN_VERSIONS[0], KNOWN_VERSIONS[-1]
    if warp in KNOWN_VERSIONS:
        return
    if Version(warp) < Version(oldest):
        reason = "is too old for warpmill"
    elif fault := _first_fault(settings):
        reason = f"is not known to this warpmill, and failed its trial ({fault})"
    else:
        return
    raise WarpmillError(
        f"Warp {warp} {reason}. Warp {oldest} to {newest} work: pip install 'warp-lang>={oldest},<={newest}'"
    )


def _first_fault(settings: Settings) -> str | None:
    """Take the probe through each target on the host, so that a faulty card is not blamed on Warp."""
    try:
        with CompilerProcess(settings) as compiler:
            return next(filter(None, (_fault_on(target, compiler) for target in TARGETS)), None)
    except MachineError as error:
        # The end of a traceback says what went wrong.
        lines = str(error).splitlines()
        return lines[-1] if "Traceback" in str(error) else headline(str(error))


def _fault_on(target: Target, compiler: CompilerProcess) -> str | None:
    results = check_kernels([describe(_PROBE)], CheckRequest(target=target), compiler)
    if results.failures:
        failure = results.failures[0]
        return f"a sound {target} kernel fails at {failure.stage}: {headline(failure.message)}"
    (check,) = results.checks
    if check.forward_check == check.backward_check == Verdict.PASSED:
        return None
    return f"a sound {target} kernel does not pass: {check.detail}"
