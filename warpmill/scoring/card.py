"""Repeating an answer's launches on a card, so that no fault of the card becomes the answer's verdict."""

from contextlib import suppress

from warpmill.compiler import cards
from warpmill.compiler.canary import canary_launch, is_right
from warpmill.compiler.protocol import Gpu, MachineError, Trouble
from warpmill.scoring.canary import canary_step
from warpmill.scoring.protocol import TIMED_OUT, Limits, Report, RunOnCard, RunOnHost, RunStandalone, Toolset, Translate
from warpmill.scoring.sandbox import Sandbox

# Added to an answer's time limit, since making a CUDA context can take seconds and is not the answer's fault.
_START_SECONDS = 30.0
_CANARY_SECONDS = 120.0


class Card:
    """One card, and the sandbox that launches on it. `host` compiles the canary."""

    def __init__(self, limits: Limits, index: int, gpu: Gpu, host: Sandbox) -> None:
        self._index, self._gpu, self._folder = index, gpu, limits.scratch_dir
        self._sandbox, self._host = Sandbox(limits, index), host
        self._canaries: dict[Toolset, RunOnCard] = {}

    def close(self) -> None:
        self._sandbox.close()

    def repeat(self, earlier: RunOnHost | RunStandalone, cubin: bytes, seconds: float) -> Report:
        """Launch what an earlier step has compiled. Raise CardError if the card is at fault.

        After a failure the answer gets a second try, with the canary run before and after it. It is blamed only if it
        fails again and the canary passes. No other answer uses the card meanwhile, so one that fills the card's memory
        cannot make another answer, or the canary, fail.
        """
        step = RunOnCard(earlier, cubin, min(seconds, cards.LAUNCH_SECONDS))
        with suppress(MachineError), cards.turn_on(self._gpu, self._folder, alone=False):
            report = self._take(step, seconds)
            if not _has_failed(report):
                return report
        canary = self._canary(earlier.toolset)
        try:
            with cards.turn_on(self._gpu, self._folder, alone=True):
                self._run_canary(canary)
                report = self._take(step, seconds)
                if _has_failed(report):
                    # Another program may have filled the card since this try began.
                    cards.blame_card(report.trouble, report.error, self._run_canary(canary).free_mb)
        except MachineError as error:
            raise cards.card_error(self._index, self._gpu, str(error)) from None
        return report

    def _take(self, step: RunOnCard, seconds: float) -> Report:
        report = self._sandbox.take(step, seconds + _START_SECONDS)
        cards.blame_card(report.trouble, report.error, report.free_mb)
        if report.trouble is Trouble.HUNG:
            report.ending = TIMED_OUT
        return report

    def _run_canary(self, canary: RunOnCard) -> Report:
        """Launch the canary. Raise MachineError unless its results are right."""
        report = self._take(canary, _CANARY_SECONDS)
        if _has_failed(report) or not any(is_right(run.buffers) for run in report.runs):
            reason = report.error or report.ending or "its results are wrong"
            raise MachineError(f"even a sound kernel fails on it: {reason}")
        return report

    def _canary(self, toolset: Toolset) -> RunOnCard:
        """Return the canary's step, which is compiled once, in the same way as the toolset's answers."""
        if toolset not in self._canaries:
            step = canary_step(toolset, (canary_launch(toolset.standalone),), self._on_host)
            self._canaries[toolset] = RunOnCard(step, self._on_host(step).cubin, cards.LAUNCH_SECONDS)
        return self._canaries[toolset]

    def _on_host(self, step: Translate | RunOnHost | RunStandalone) -> Report:
        report = self._host.take(step, _CANARY_SECONDS)
        if _has_failed(report):
            raise MachineError(f"even a sound kernel fails in the sandbox: {report.error.strip() or report.ending}")
        return report


def _has_failed(report: Report) -> bool:
    return bool(report.error or report.ending)
