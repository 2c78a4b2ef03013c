"""Asking for one file's kernels: by importing it, or else by running only the statements that they need."""

from typing import NamedTuple

from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Lift, Lifted, LiftWithoutImport, SourceFile, Stage


class Lifting(NamedTuple):
    answer: list[Lifted] | Fault
    # Why the file could not be imported, if it could not.
    unimported: str = ""


def _ask(compiler: CompilerProcess, request: Lift, file: SourceFile) -> list[Lifted] | Fault:
    answers, fault = compiler.ask(request, [file])
    return fault or answers[0]


def lift_file(compiler: CompilerProcess, file: SourceFile) -> Lifting:
    answer = _ask(compiler, Lift(), file)
    if not isinstance(answer, Fault) or answer.stage is not Stage.IMPORT:
        return Lifting(answer)
    return Lifting(_ask(compiler, LiftWithoutImport(), file), answer.message.splitlines()[0])
