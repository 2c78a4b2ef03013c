"""Asking for one file's kernels: by importing it, or else by running only the statements that they need."""

from typing import NamedTuple

from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Stage
from warpmill.ingest.requests import Lift, Lifted, LiftWithoutImport, SourceFile


class Lifting(NamedTuple):
    answer: list[Lifted] | Fault
    # Why the file could not be imported, if it could not.
    unimported: str = ""


def _ask(compiler: CompilerProcess, request: Lift, file: SourceFile) -> list[Lifted] | Fault:
    answers, fault = compiler.ask(request, [file])
    return fault or answers[0]


def lift_file(compiler: CompilerProcess, file: SourceFile) -> Lifting:
    answer = _ask(compiler, Lift(), file)
    if not isinstance(answer, Fault):
        return _with_guarded(compiler, file, answer)
    if answer.stage is not Stage.IMPORT:
        return Lifting(answer)
    return Lifting(_ask(compiler, LiftWithoutImport(), file), answer.message.splitlines()[0])


def _with_guarded(compiler: CompilerProcess, file: SourceFile, imported: list[Lifted]) -> Lifting:
    """A file that catches the error of a missing package imports well, and defines no kernels."""
    guarded = {kernel.line for kernel in imported if kernel.guarded}
    read = _ask(compiler, LiftWithoutImport(), file) if guarded else []
    gained = [] if isinstance(read, Fault) else [each for each in read if each.line in guarded and not each.guarded]
    lines = {kernel.line for kernel in gained}
    kernels = sorted((*gained, *(each for each in imported if each.line not in lines)), key=lambda each: each.line)
    return Lifting(kernels, "its import passes over some of its kernels" if gained else "")
