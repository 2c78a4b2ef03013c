"""Asking for one file's kernels: by importing it, or else by running only the statements that they need."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Lift, Lifted, Read, SourceFile, Stage

# Each may cost a whole time limit.
_MAX_FATAL_STATEMENTS = 3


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
    return Lifting(_read(compiler, file), answer.message.splitlines()[0])


def _read(compiler: CompilerProcess, file: SourceFile) -> list[Lifted] | Fault:
    """A statement that hangs or crashes is left out the next time, so that it costs only the kernels that need it."""
    fatal: dict[str, str] = {}
    # In the process's scratch folder, which is removed even if we are killed.
    with tempfile.NamedTemporaryFile(dir=compiler.header_dir) as trail:
        while True:
            answer = _ask(compiler, Read(trail=trail.name, fatal=fatal), file)
            place = Path(trail.name).read_text()
            if not isinstance(answer, Fault) or not place or place in fatal or len(fatal) == _MAX_FATAL_STATEMENTS:
                return answer
            fatal[place] = answer.message.splitlines()[0]
