"""Shrinking a kernel for as long as it keeps some property, such as a wrong gradient."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from warpmill.derive.analysis.function import analysed, kernel_of
from warpmill.derive.edits.removal import without_dead_code, without_unused_definitions, without_unused_parameters
from warpmill.derive.reducer.declarations import declarations
from warpmill.derive.reducer.hazards import hazards
from warpmill.derive.reducer.statements import deletions, inlinings, probes, slices, unwrappings
from warpmill.derive.reducer.step import Step, functions
from warpmill.derive.reducer.steps import constants, cuts, foldings, inputs, operands
from warpmill.derive.syntax.code import Code, code_of, is_docstring, last_line
from warpmill.derive.syntax.layout import with_long_lines_broken
from warpmill.derive.syntax.parameters import declaring, parameters
from warpmill.derive.syntax.program import Program, parse

# Says of each of some sources whether it has the property.
Predicate = Callable[[Sequence[str]], Sequence[bool]]
_Pass = Callable[[Program], Iterator[Step]]

# The most sources that one reduction puts to the predicate.
BUDGET = 600
# A larger batch shares more of a compiler's fixed costs, and wastes more after its first success.
_BATCH = 6
# The coarsest come first. Those of the first group can take away nearly everything, so their smallest result is
# tried first: it is also the cheapest to check.
_SMALLEST_FIRST: tuple[_Pass, ...] = (slices, probes, cuts)
_PASSES = (*_SMALLEST_FIRST, inlinings, deletions, unwrappings, operands, declarations, inputs, constants, foldings)
# In nodes of the tree. A line weighs more than its tokens, since it is what a reader counts.
_STATEMENT_WEIGHT, _DEFINITION_WEIGHT = 6, 16


@dataclass(frozen=True, kw_only=True)
class Reduction:
    source: str
    # How many sources the predicate has judged.
    checked: int


def line_count(source: str) -> int:
    return sum(bool(line.strip()) for line in source.splitlines())


def _size(program: Program) -> int:
    total = 0
    for each in program.definitions:
        code, node = each.code, each.code.node
        is_function = isinstance(node, ast.FunctionDef)
        parts = [*code.function.decorator_list, *code.function.body] if is_function else [node]
        total += _DEFINITION_WEIGHT + len(code.find(ast.arg, node)) + len(code.find(ast.AST, *parts))
        total += _STATEMENT_WEIGHT * len(code.find(ast.stmt, *parts))
        # A literal is simpler than a variable, which is simpler than any other expression.
        total += len(code.find(ast.Name, *parts))
    return total


def _bare(code: Code) -> str:
    """Without comments, which the steps would make false, and with each statement on one line."""
    prose = [each for each in code.statements if is_docstring(each) and len(code.block_of(each)) > 1]
    return ast.unparse(ast.parse(code.patched(code.replacing_lines(s.lineno, last_line(s)) for s in prose))) + "\n"


def _laid_out(program: Program) -> str:
    for each, function in list(functions(program)):
        code = code_of(_bare(function.code))
        code = code_of(code.patched([declaring(code, parameters(code), compact=True)]))
        program = program.with_text(each, with_long_lines_broken(code))
    return program.source


def _is_plausible(program: Program) -> bool:
    """Whether it writes something and sets each variable before reading it. Most deletions fail here, at no cost."""
    for _, function in functions(program):
        bound = set(function.parameters)
        for statement in function.code.statements:
            if not function.effects(statement).reads <= bound:
                return False
            bound |= function.effects(statement).binds
    return bool(kernel_of(program).outputs)


class _Search:
    def __init__(self, program: Program, holds: Predicate, report: Callable[[Reduction], None]) -> None:
        self.best, self.checked = program, 0
        self._holds, self._report = holds, report
        self._judged = {_laid_out(program)}
        self._failed: set[str] = set()
        self._drops_dead_code = True
        # Names that a deletion leaves unset look like globals.
        self._outer_names = {name for each in program.definitions for name in (*each.names, *each.uses)}

    def _settled(self, program: Program) -> Program:
        for each, function in list(functions(program)) if self._drops_dead_code else ():
            program = program.with_text(each, without_dead_code(analysed(function.code, kernel_of(program).scope)))
        return without_unused_definitions(program.with_kernel(without_unused_parameters(program.kernel.code)))

    def _candidate(self, step: Step) -> Program | None:
        try:
            taken = step.take()
            if taken is None or not _is_plausible(taken):
                return None
            settled = self._settled(taken)
        except SyntaxError:
            # Steps are blunt on purpose, and some give text that is not Python.
            return None
        unset = {name for each in settled.definitions for name in each.uses} - self._outer_names
        is_closed = unset.isdisjoint(name for _, function in functions(self.best) for name in function.locals)
        is_better = is_closed and _size(settled) < _size(self.best) and hazards(settled) <= hazards(self.best)
        return settled if is_better else None

    def _candidates(self, steps: _Pass) -> Iterator[tuple[str, Program]]:
        fresh = (step for step in steps(self.best) if step.key not in self._failed)
        found = ((step.key, program) for step in fresh if (program := self._candidate(step)))
        for key, program in sorted(found, key=lambda pair: _size(pair[1])) if steps in _SMALLEST_FIRST else found:
            if (source := _laid_out(program)) not in self._judged:
                self._judged.add(source)
                yield key, program

    def _improve(self, steps: _Pass) -> bool:
        """Takes the best step of the first batch that has one."""
        candidates = self._candidates(steps)
        while batch := list(islice(candidates, min(_BATCH, BUDGET - self.checked))):
            verdicts = self._holds([_laid_out(program) for _, program in batch])
            self.checked += len(batch)
            self._failed.update(key for (key, _), holds in zip(batch, verdicts, strict=True) if not holds)
            kept = [program for (_, program), holds in zip(batch, verdicts, strict=True) if holds]
            self.best = min(kept, key=_size, default=self.best)
            self._report(Reduction(source=_laid_out(self.best), checked=self.checked))
            if kept:
                return True
        return False

    def round(self) -> bool:
        before = self.best
        self._failed.clear()
        # Dead code can be the cause: an adjoint sees a vector as it was last changed, whether or not that was read.
        self._drops_dead_code = True
        self._improve(lambda program: iter([Step("settle", lambda: program)]))
        self._drops_dead_code = self._settled(self.best) == self.best
        for steps in _PASSES:
            while self.checked < BUDGET and self._improve(steps):
                pass
        return self.best != before


def reduce(source: str, holds: Predicate, report: Callable[[Reduction], None] = lambda _: None) -> Reduction:
    """The smallest source found of which the predicate holds, or else `source`. `report` hears of each batch."""
    program = parse(source)
    if program is None:
        return Reduction(source=source, checked=0)
    for each, function in list(functions(program)):
        program = program.with_text(each, _bare(function.code))
    search = _Search(program, holds, report)
    while search.checked < BUDGET and search.round():
        pass
    return Reduction(source=source if search.best == program else _laid_out(search.best), checked=search.checked)
