"""The runner: it takes an answer through translation, the compilers and its launches, each step in a sandbox."""

import time
from collections.abc import Sequence
from dataclasses import replace

from warpmill.compiler.ir import Ir, interfaces, needs_whole_blocks
from warpmill.compiler.launch import Launch
from warpmill.compiler.protocol import Generated, Gpu
from warpmill.compiler.standalone import Standalone
from warpmill.records.targets import DEFAULT_ARCH, target_named
from warpmill.scoring.card import Card
from warpmill.scoring.protocol import Limits, Report, RunOnHost, RunStandalone, Toolset, Translate
from warpmill.scoring.questions import Question
from warpmill.scoring.sandbox import Sandbox

# Rows do not say how much shared memory their tiles take. Every card grants this much.
_SHARED_MEMORY_BYTES = 48 << 10


class Runner:
    """Runs answers, one at a time. With a card, CUDA's results come from the card, and only its trace from the host."""

    def __init__(self, limits: Limits, gpu: tuple[int, Gpu] | None) -> None:
        self._host = Sandbox(limits)
        self._card = Card(limits, *gpu, self._host) if gpu else None
        self._arch = gpu[1].arch if gpu else DEFAULT_ARCH

    def close(self) -> None:
        self._host.close()
        if self._card:
            self._card.close()

    def emulates(self, question: Question) -> bool:
        """Tell whether the question's answers are CUDA that has to run on the host."""
        return target_named(question.target).for_gpu and self._card is None

    def run(self, question: Question, code: str, launches: Sequence[Launch], seconds: float) -> Report:
        """Compile the code and run its launches. Report how far it came, without judging the results."""
        target = target_named(question.target)
        toolset = Toolset(target, self._arch, for_card=target.for_gpu and self._card is not None)
        self._host.prepare(toolset)
        started = time.monotonic()
        wanted = interfaces(question.ir)[question.direction]
        functions = {question.direction: wanted}
        shared = _SHARED_MEMORY_BYTES if needs_whole_blocks(code) else 0
        kernel = Generated(ir=Ir("", code, None), shared_memory=(shared, shared))
        if question.in_python:
            allows_native = "func_native" in question.source
            translated = self._host.take(Translate(toolset, code, allows_native), seconds)
            if translated.translation is None:
                return Report(error=translated.error, ending=translated.ending)
            kernel, functions = translated.translation
            if all(launch.forward for launch in launches):
                kernel = replace(kernel, ir=replace(kernel.ir, backward=None))
                functions = {"forward": functions["forward"]}
        fitting, why_not_launched = tuple(launch for launch in launches if launch.direction in functions), ""
        if functions[question.direction].argument_types != wanted.argument_types:
            fitting, why_not_launched = (), "its arguments or the rank of its launch are not the original's"
        elif len(fitting) < len(launches):
            why_not_launched = "it has no backward pass, and the original has one"
        step = RunOnHost(toolset, kernel, functions, fitting, is_generated=question.in_python)
        report = self._host.take(step, max(1.0, seconds - (time.monotonic() - started)))
        if report.cubin and fitting:
            report = self._repeat_on_card(step, report, seconds)
        report.why_not_launched = why_not_launched if len(report.runs) == len(fitting) else ""
        return report

    def run_standalone(
        self, question: Question, text: Standalone, launches: Sequence[Launch], seconds: float
    ) -> Report:
        """Compile and run standalone code. It stays on the host if any launch's threads must run in order."""
        target = target_named(question.target)
        for_card = target.for_gpu and self._card is not None and not any(launch.in_order for launch in launches)
        step = RunStandalone(Toolset(target, self._arch, for_card, standalone=True), text, tuple(launches))
        report = self._host.take(step, seconds)
        return self._repeat_on_card(step, report, seconds) if report.cubin else report

    def _repeat_on_card(self, step: RunOnHost | RunStandalone, on_host: Report, seconds: float) -> Report:
        """Take the results from the card and the traces from the host. Code that deadlocked is kept off the card."""
        assert self._card is not None
        if any(run.trace and run.trace.deadlocked and not run.trace.doubtful for run in on_host.runs):
            return on_host
        report = self._card.repeat(step, on_host.cubin, seconds)
        for run, traced in zip(report.runs, on_host.runs, strict=False):
            run.trace = traced.trace
        report.compiled = True
        return report
