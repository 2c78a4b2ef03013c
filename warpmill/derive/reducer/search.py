"""Search for the smallest version of a kernel that keeps some property, such as a wrong gradient."""

import ast
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from warpmill.derive.analysis.flow import liveness
from warpmill.derive.analysis.function import Function, analysed, kernel_of
from warpmill.derive.analysis.regions import maybe_unset
from warpmill.derive.edits.removal import without_dead_code, without_unused_definitions, without_unused_parameters
from warpmill.derive.reducer.steps import PASSES, SMALLEST_FIRST, Pass, Step, functions
from warpmill.derive.syntax.code import Code, code_of, is_docstring
from warpmill.derive.syntax.comments import declaring, parameters
from warpmill.derive.syntax.program import Program, parse
from warpmill.derive.syntax.writing import with_long_lines_broken

# Takes a batch of sources, and says for each whether it has the property.
Predicate = Callable[[Sequence[str]], Sequence[bool]]

# The most sources that one search passes to the predicate.
BUDGET = 600
# A larger batch shares more of a compiler's fixed costs, and wastes more after its first success.
_BATCH = 6
# Sizes are in nodes of the syntax tree. Statements and definitions weigh extra, since a reader counts lines.
_STATEMENT_WEIGHT, _DEFINITION_WEIGHT = 6, 16


@dataclass(frozen=True, kw_only=True)
class Shrunk:
    source: str
    # How many sources were passed to the predicate.
    checked: int


def line_count(source: str) -> int:
    return sum(bool(line.strip()) for line in source.splitlines())


def _size(program: Program) -> int:
    """Measure a program. The search takes only steps that make this smaller."""
    total = 0
    for each in program.definitions:
        code, node = each.code, each.code.node
        parts = [*node.decorator_list, *node.body] if isinstance(node, ast.FunctionDef) else [node]
        total += _DEFINITION_WEIGHT + len(code.find(ast.arg, node)) + len(code.find(ast.AST, *parts))
        total += _STATEMENT_WEIGHT * len(code.find(ast.stmt, *parts))
        # A literal is simpler than a variable, which is simpler than any other expression.
        total += len(code.find(ast.Name, *parts))
    return total


def _normalised(code: Code) -> str:
    """Rewrite a function with each statement on one line, and without comments, which the steps would make false."""
    prose = [each for each in code.statements if is_docstring(each) and len(code.block_of(each)) > 1]
    return ast.unparse(ast.parse(code.patched(code.deleting(each) for each in prose))) + "\n"


def _laid_out(program: Program) -> str:
    for each, function in list(functions(program)):
        code = code_of(_normalised(function.code))
        code = code_of(code.patched([declaring(code, parameters(code), compact=True)]))
        program = program.with_text(each, with_long_lines_broken(code))
    return program.source


def _is_plausible(program: Program) -> bool:
    """Say whether the kernel writes something and every variable is set before use. Most deletions fail here."""
    for _, function in functions(program):
        bound = set(function.parameters)
        for statement in function.code.statements:
            if not function.effects(statement).reads <= bound:
                return False
            bound |= function.effects(statement).binds
    return bool(kernel_of(program).outputs)


def _overwritten_in_loops(function: Function) -> set[str]:
    """Find the variables that a loop overwrites, rather than updates, and that are read after it."""
    code, live, found = function.code, liveness(function), set[str]()
    for loop in (each for each in code.statements if isinstance(each, ast.For | ast.While)):
        for effects in map(function.effects, code.find(ast.Assign, loop)):
            found |= (effects.binds - effects.reads) & live.after[loop]
    return found


def _hazards(program: Program) -> set[tuple[str, str]]:
    """List the patterns that Warp is known to get wrong. A step that added one could swap the fault for another."""
    found = set()
    for _, function in functions(program):
        found |= {("unset", name) for name in maybe_unset(function)}
        found |= {("overwritten", name) for name in _overwritten_in_loops(function)}
    return found


class _Search:
    def __init__(self, program: Program, holds: Predicate, report: Callable[[Shrunk], None]) -> None:
        self.best, self.checked = program, 0
        self._holds, self._report = holds, report
        self._tried = {_laid_out(program)}
        self._failed: set[str] = set()
        self._drops_dead_code = True
        # A variable whose assignment was deleted looks like a global. These are the true globals.
        self._outer_names = {name for each in program.definitions for name in (*each.names, *each.uses)}

    def _cleaned(self, program: Program) -> Program:
        for each, function in list(functions(program)) if self._drops_dead_code else ():
            program = program.with_text(each, without_dead_code(analysed(function.code, kernel_of(program).scope)))
        return without_unused_definitions(program.with_kernel(without_unused_parameters(program.kernel.code)))

    def _candidate(self, step: Step) -> Program | None:
        """Take a step, and return the result if it is smaller than the best and is worth a check."""
        try:
            taken = step.take()
            if taken is None or not _is_plausible(taken):
                return None
            cleaned = self._cleaned(taken)
        except SyntaxError:
            # Steps are crude on purpose, and some give text that is not Python.
            return None
        unset = {name for each in cleaned.definitions for name in each.uses} - self._outer_names
        is_closed = unset.isdisjoint(name for _, function in functions(self.best) for name in function.locals)
        is_better = is_closed and _size(cleaned) < _size(self.best) and _hazards(cleaned) <= _hazards(self.best)
        return cleaned if is_better else None

    def _candidates(self, steps: Pass) -> Iterator[tuple[str, Program]]:
        fresh = (step for step in steps(self.best) if step.key not in self._failed)
        found = ((step.key, program) for step in fresh if (program := self._candidate(step)))
        for key, program in sorted(found, key=lambda pair: _size(pair[1])) if steps in SMALLEST_FIRST else found:
            if (source := _laid_out(program)) not in self._tried:
                self._tried.add(source)
                yield key, program

    def _improve(self, steps: Pass) -> bool:
        """Try a pass's steps in batches, and take the best step of the first batch that has a good one."""
        candidates = self._candidates(steps)
        while batch := list(islice(candidates, min(_BATCH, BUDGET - self.checked))):
            answers = self._holds([_laid_out(program) for _, program in batch])
            self.checked += len(batch)
            self._failed.update(key for (key, _), holds in zip(batch, answers, strict=True) if not holds)
            kept = [program for (_, program), holds in zip(batch, answers, strict=True) if holds]
            self.best = min(kept, key=_size, default=self.best)
            self._report(Shrunk(source=_laid_out(self.best), checked=self.checked))
            if kept:
                return True
        return False

    def round(self) -> bool:
        """Run each pass until it stops helping, and say whether any of them helped."""
        before = self.best
        self._failed.clear()
        # Dead code can be the cause: an adjoint sees a vector as it was last changed, whether or not that was read.
        self._drops_dead_code = True
        self._improve(lambda program: iter([Step("clean", lambda: program)]))
        self._drops_dead_code = self._cleaned(self.best) == self.best
        for steps in PASSES:
            while self.checked < BUDGET and self._improve(steps):
                pass
        return self.best != before


def shrink(source: str, holds: Predicate, report: Callable[[Shrunk], None] = lambda _: None) -> Shrunk:
    """Find the smallest source for which the predicate holds, or else `source`. Call `report` after each batch."""
    program = parse(source)
    if program is None:
        return Shrunk(source=source, checked=0)
    for each, function in list(functions(program)):
        program = program.with_text(each, _normalised(function.code))
    search = _Search(program, holds, report)
    while search.checked < BUDGET and search.round():
        pass
    return Shrunk(source=source if search.best == program else _laid_out(search.best), checked=search.checked)
