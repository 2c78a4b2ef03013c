"""A step of a reduction, and the functions in which steps are sought."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from warpmill.derive.analysis.function import Function, analysed, kernel_of
from warpmill.derive.syntax.code import Patch, code_of
from warpmill.derive.syntax.program import Definition, Kind, Program


@dataclass(frozen=True)
class Step:
    # Says what it does in terms that outlast other steps, so that one which failed is not tried after each success.
    key: str
    take: Callable[[], Program | None]


def functions(program: Program) -> Iterator[tuple[Definition, Function]]:
    """The kernel, then its helpers from the outside in. What a custom gradient is of, or uses, must stay as it is."""
    kernel = kernel_of(program)
    yield program.kernel, kernel
    differentiated = program.needed_for(each.names[0] for each in program.others if each.kind is Kind.DERIVATIVE)
    for each in reversed(program.others):
        if each.kind is Kind.HELPER and each not in differentiated and "func_native" not in each.text:
            yield each, analysed(each.code, kernel.scope)


def patching(program: Program, owner: Definition, key: str, *patches: Patch) -> Step:
    return Step(f"{owner.names} {key}", lambda: program.with_text(owner, code_of(owner.code.patched(patches)).text))
