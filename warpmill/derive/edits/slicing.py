"""Keeping only what one of a kernel's outputs needs."""

import ast

from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.analysis.liveness import Liveness, unneeded
from warpmill.derive.edits.removal import removing
from warpmill.derive.syntax.parameters import declaring, parameters
from warpmill.derive.syntax.program import Program
from warpmill.records.rng import Rng


def _needed_by(program: Program, output: str) -> Liveness:
    kernel = kernel_of(program)

    def is_result(statement: ast.stmt) -> bool:
        effects = kernel.effects(statement)
        return output in effects.updates or effects.opaque

    return Liveness(kernel, is_result)


def sliced_to(program: Program, output: str) -> Program:
    kernel = kernel_of(program)
    doomed = unneeded(kernel, _needed_by(program, output))
    if not doomed:
        return program
    program = program.with_kernel(removing(kernel.code, doomed))
    code, only_read = program.kernel.code, set(kernel.outputs) - set(kernel_of(program).outputs)
    own = parameters(code)
    if any(each.name in only_read and (each.heading or each.beside or each.above) for each in own):
        used = {name.id for name in code.find(ast.Name, *code.function.body)}
        # What was said of an output is not true of an input.
        kept = [each for each in own if each.name not in only_read]
        moved = [each.bare() for each in own if each.name in only_read & used]
        program = program.with_kernel(code.patched([declaring(code, [*moved, *kept])]))
    return program


def slice_to_one_output(program: Program, rng: Rng) -> Program | None:
    """An output that takes some work is likelier than one that is only copied or cleared."""
    kernel = kernel_of(program)
    if len(kernel.outputs) < 2:
        return None
    sizes = {output: len(_needed_by(program, output).needed) for output in rng.shuffled(kernel.outputs)[:3]}
    sliced = sliced_to(program, rng.weighted(sizes))
    return sliced if len(kernel_of(sliced).outputs) < len(kernel.outputs) else None
