"""What a blunt step can bring in and Warp gets wrong by itself, so that a reduction would slip to another fault."""

import ast

from warpmill.derive.analysis.function import Function
from warpmill.derive.analysis.liveness import liveness
from warpmill.derive.analysis.regions import maybe_unset
from warpmill.derive.reducer.step import functions
from warpmill.derive.syntax.program import Program


def _overwritten_in_loops(function: Function) -> set[str]:
    """The variables that outlast a loop which gives them a value that is not made of their last one."""
    code, live, found = function.code, liveness(function), set[str]()
    for loop in (each for each in code.statements if isinstance(each, ast.For | ast.While)):
        for effects in map(function.effects, code.find(ast.Assign, loop)):
            found |= (effects.binds - effects.reads) & live.after[loop]
    return found


def hazards(program: Program) -> set[tuple[str, str]]:
    found = set()
    for _, function in functions(program):
        found |= {("unset", name) for name in maybe_unset(function)}
        found |= {("overwritten", name) for name in _overwritten_in_loops(function)}
    return found
