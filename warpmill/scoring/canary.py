"""The canary, a kernel that is known to be sound, as a step for a sandbox of answers."""

from collections.abc import Callable

from warpmill.compiler.canary import CANARY, standalone_canary
from warpmill.compiler.launch import Launch
from warpmill.scoring.protocol import Report, RunOnHost, RunStandalone, Toolset, Translate


def canary_step(
    toolset: Toolset, launches: tuple[Launch, ...], translate: Callable[[Translate], Report]
) -> RunOnHost | RunStandalone:
    """Make the step that compiles the canary as the toolset's answers are compiled, and runs these launches."""
    if toolset.standalone:
        return RunStandalone(toolset, standalone_canary(toolset.target), launches)
    translation = translate(Translate(toolset, CANARY, allows_native=False)).translation
    assert translation is not None
    return RunOnHost(toolset, *translation, launches)
