"""Taking an answer through the sandboxes: from Python to IR, through the compilers, and to its launches."""

import ast
import re
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from warpmill.compiler.ir import Ir, interfaces, needs_whole_blocks
from warpmill.compiler.launch import Launch
from warpmill.compiler.protocol import Generated, Gpu
from warpmill.records.targets import DEFAULT_ARCH, target_named
from warpmill.scoring.protocol import Limits, Report, RunOnCard, RunOnHost, Toolset, Translate
from warpmill.scoring.questions import Question
from warpmill.scoring.sandbox import Sandbox

# Rows do not say how much shared memory their tiles take. Every card grants this much.
_SHARED_MEMORY = 48 << 10
_CPP_IN_A_STRING = re.compile(r"\bwp::\w+ *\(")


def _quotes_cpp(code: str) -> bool:
    """Outside comments and docstrings. There are more ways than `wp.func_native` to get a string compiled."""
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError), warnings.catch_warnings(action="ignore"):
        nodes = list(ast.walk(ast.parse(code))) if _CPP_IN_A_STRING.search(code) else []
        remarks = {node.value for node in nodes if isinstance(node, ast.Expr)}
        strings = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in remarks)
        return any(isinstance(text, str) and _CPP_IN_A_STRING.search(text) for text in strings)
    return False


class Runner:
    """With a card, CUDA's results come from the card, and only its trace from the host."""

    def __init__(self, limits: Limits, gpu: tuple[int, Gpu] | None) -> None:
        self._host, self._card = Sandbox(limits), gpu and Sandbox(limits, gpu[0])
        self._arch = gpu[1].arch if gpu else DEFAULT_ARCH

    def close(self) -> None:
        for sandbox in filter(None, (self._host, self._card)):
            sandbox.close()

    def toolset(self, target_name: str) -> Toolset:
        target = target_named(target_name)
        return Toolset(target=target, arch=self._arch, for_card=target.for_gpu and self._card is not None)

    def prepare(self, target: str) -> None:
        self._host.prepare(self.toolset(target))

    def run(self, question: Question, code: str, launches: Sequence[Launch], seconds: float) -> Report:
        self.prepare(question.target)
        toolset, wanted = self.toolset(question.target), interfaces(question.ir)[question.direction]
        shared, started = _SHARED_MEMORY * needs_whole_blocks(code), time.monotonic()
        kernel, function = Generated(ir=Ir("", code, None), shared_memory=(shared, shared)), wanted
        if question.in_python:
            translated = self._translate(question, code, seconds)
            if translated.translation is None:
                return Report(error=translated.error, ending=translated.ending)
            kernel, function = translated.translation
            kernel = replace(kernel, ir=replace(kernel.ir, backward=None))
        fits = function.argument_types == wanted.argument_types
        step = RunOnHost(toolset=toolset, kernel=kernel, function=function, launches=tuple(launches) if fits else ())
        report = self._host.take(step, max(1.0, seconds - (time.monotonic() - started)))
        if report.compiled and not fits:
            return Report(
                compiled=True, linked=True, error="its arguments or the rank of its launch are not the original's"
            )
        return self._on_card(step, report, seconds) if report.cubin and launches else report

    def _translate(self, question: Question, code: str, seconds: float) -> Report:
        allows_native = "func_native" in question.source
        step = Translate(toolset=self.toolset(question.target), source=code, allows_native=allows_native)
        report = self._host.take(step, seconds)
        # Only what Python has parsed within the time limit is parsed out here.
        if report.translation and not allows_native and _quotes_cpp(code):
            return Report(error="it has C++ in a string, where Warp's Python was asked for")
        return report

    def _on_card(self, step: RunOnHost, on_host: Report, seconds: float) -> Report:
        assert self._card is not None
        again = RunOnCard(cubin=on_host.cubin, kernel=step.kernel, function=step.function, launches=step.launches)
        deadlocked = any(run.trace and run.trace.deadlocked and not run.trace.doubtful for run in on_host.runs)
        if deadlocked:
            return on_host
        report = self._card.take(again, seconds)
        for run, traced in zip(report.runs, on_host.runs, strict=False):
            run.trace = traced.trace
        report.compiled = True
        return report
