"""The log of a failed answer, which a trainer can put in the prompt for the next attempt."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

import numpy as np

from warpmill.checking.standalone.marshal import PlainMarshal
from warpmill.reference.case import Arrays
from warpmill.reference.compare import wrong_numbers
from warpmill.reference.inputs.candidates import run_again
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.types import Data
from warpmill.scoring.trials import Trial

MAX_LOG_CHARACTERS = 4000
_MOST_ARGUMENTS, _MOST_WRONG_NUMBERS, _MOST_CELLS, _MOST_NUMBERS_OF_A_CELL = 24, 4, 8, 16
_OWN_FILE = re.compile(r"(?:\S*/)?\b(?:warpmill_kernel_\d+(?:\.py)?|kernel\.py)")
_FOLDER = re.compile(r"(?<![\w/.])/(?>(?:[\w.+@-]++/)+)(?=[\w.+-]+\.(?:h|cu|cpp|py)\b)")
_FIRST_ERROR = re.compile(r"^\S++ (?:fatal |catastrophic )?error\b", re.MULTILINE)
_COUNT_OF_ERRORS = re.compile(r"^\d++ (?:error|warning)s?\b.*+", re.MULTILINE)
_TRIALS_KEPT = 16


def without_paths(text: str) -> str:
    """Call the answer's file `answer`, and leave out this machine's folders."""
    return _FOLDER.sub("", _OWN_FILE.sub("answer", text))


def shortened(log: str) -> str:
    """Cut a log at the last line that fits."""
    log = log.strip()
    return log if len(log) <= MAX_LOG_CHARACTERS else log[: MAX_LOG_CHARACTERS - 4].rsplit("\n", 1)[0] + "\n..."


def diagnostics(said: str) -> str:
    """Return what a compiler said from its first error on. The answer's lines are those of the file `answer`."""
    first = _FIRST_ERROR.search(said)
    return without_paths(_COUNT_OF_ERRORS.split(said[first.start() :])[0] if first else said).strip()


def _value(data: Data) -> str:
    if not data.ndim:
        return str(data[()])
    numbers = [str(number) for number in data.flat[:_MOST_NUMBERS_OF_A_CELL]]
    return f"({', '.join(numbers + ['...'] * (data.size > len(numbers)))})"


def _index(index: tuple[int, ...]) -> str:
    return f"[{', '.join(map(str, index))}]"


def _arguments(trial: Trial) -> Iterator[str]:
    case, described = trial.case, set[str]()
    for leaf in trial.module.leaves:
        data, alias = np.asarray(case.args[leaf.path]), case.aliases.get(leaf.array)
        if not leaf.rank:
            yield f"{leaf.path} = {_value(data)}"
        elif leaf.array not in described:
            described.add(leaf.array)
            shape = alias.shape if alias else data.shape[: leaf.rank]
            strides = None if isinstance(trial.marshal, PlainMarshal) else case.strides.get(leaf.array)
            layout = f"has the shape {_index(shape)}" + (f" and strides of {_index(strides)} bytes" if strides else "")
            yield f"{leaf.array} {layout if all(shape) else 'is absent'}"


def launch_log(trial: Trial) -> str:
    """Describe a launch: its size, its arrays' shapes, and the arguments that are passed by value."""
    kind = "backward" if trial.is_backward else "forward"
    lines = [f"The {kind} launch had dim = {_index(trial.case.dim)}, and these arguments:"]
    return "\n  ".join(lines + list(islice(_arguments(trial), _MOST_ARGUMENTS)))


@lru_cache(_TRIALS_KEPT)
def _accesses(trial: Trial) -> Memory:
    return run_again(trial.module, trial.case)


def _cells(memory: Memory, thread: int, values: Arrays, kinds: tuple[str, ...], suffix: str = "") -> Iterator[str]:
    for path, data in values.items():
        if buffer := memory.buffers.get(path):
            cells, threads = buffer.accesses(kinds)
            shape = data.shape[: data.ndim - len(buffer.type.shape)]
            for cell in np.unique(cells[threads == thread]):
                index = tuple(map(int, np.unravel_index(cell, shape)))
                yield f"{path}{suffix}{_index(index)} = {_value(np.asarray(data[index]))}"


def _inputs_of(trial: Trial, path: str, index: tuple[int, ...]) -> str:
    """Say what the first thread that touches a number's cell is given."""
    memory, case = _accesses(trial), trial.case
    touching = memory.buffers[path].lanes_at(index)
    if not touching:
        return "no thread touches that cell"
    thread = touching[0]
    given = list(islice(_cells(memory, thread, case.args, ("load",)), _MOST_CELLS))
    if trial.is_backward:
        given += islice(_cells(memory, thread, case.output_grads, ("store", "add"), ".grad"), _MOST_CELLS)
    name = f"thread {_index(tuple(map(int, np.unravel_index(thread, case.dim))))}"
    name += f", one of {len(touching)} that touch it," if len(touching) > 1 else ""
    return f"{name} has {', '.join(given)}" if given else f"{name} reads no array"


def numbers_log(trial: Trial, results: Arrays) -> str:
    """List a few wrong numbers, each with its expected value and the inputs that it comes from."""
    case, suffix = trial.case, ".grad" * trial.is_backward
    wanted = case.expected_grads if trial.is_backward else case.args | case.expected
    lines = ["Some of the wrong numbers:"]
    for path, wrong in wrong_numbers(case, results, trial.is_backward).items():
        for found in np.argwhere(wrong)[: _MOST_WRONG_NUMBERS + 1 - len(lines)]:
            index = tuple(map(int, found))
            values = f"is {results[path][index]!s}, expected {wanted[path][index]!s}"
            before = f", and was {trial.start[path][index]!s} before"
            lines.append(f"{path}{suffix}{_index(index)} {values}{before}; {_inputs_of(trial, path, index)}")
    return "\n  ".join(lines) if lines[1:] else ""
