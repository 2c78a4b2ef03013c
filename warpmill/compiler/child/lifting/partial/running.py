"""Taking a module's statements one at a time: running those that are needed, and leaving a gap for each other one."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any

import warp as wp

from warpmill.compiler.child.lifting.partial.effects import IMPORT_PATH, Analysis
from warpmill.compiler.child.lifting.partial.execution import execute
from warpmill.compiler.child.lifting.partial.importing import Importer, is_everywhere
from warpmill.compiler.child.lifting.partial.members import ClassBody, is_plain
from warpmill.compiler.child.lifting.partial.namespace import Gap, Namespace
from warpmill.compiler.child.lifting.partial.objects import Changes, changes_by
from warpmill.compiler.child.lifting.partial.outline import STAR, Statement
from warpmill.compiler.child.lifting.partial.uses import is_helper


@dataclass(frozen=True)
class Failure:
    statement: Statement
    # The part of it that failed.
    node: ast.stmt
    gap: Gap


class Run:
    """One import of the file. If it shows that more statements are needed, they are `wanted`, and it is done anew."""

    def __init__(self, analysis: Analysis, importer: Importer) -> None:
        self.analysis, self.importer = analysis, importer
        self.wanted: set[Statement] = set()
        self.failures: list[Failure] = []
        # The gaps in state that no name holds; and in objects, by identity, since a closure may still hold one.
        self.states: dict[str, Gap] = {}
        self.objects: dict[int, tuple[Any, Gap]] = {}
        self._classes: dict[Statement, ClassBody] = {}

    def namespace(self, statement: Statement) -> Namespace:
        return self.importer.namespaces[statement.module.name]

    def changes(self, statement: Statement) -> Changes:
        return changes_by(self.analysis.of_running(statement).changes, self.importer.namespaces, self.analysis)

    def leave_out(self, statement: Statement, gap: Gap) -> Gap:
        """Nothing that it would have bound or changed can be used from here on."""
        namespace, changes = self.namespace(statement), self.changes(statement)
        left = replace(gap, place=statement.place) if gap.cause else gap
        for key, value in changes.objects.items():
            self.objects[key] = value, (self.objects[key][1] | left if key in self.objects else left)
        for holder, name in changes.names:
            holder.outdate(name, left)
        for holder in changes.namespaces:
            holder.outdate_all(left)
        for state in self.analysis.of_running(statement).writes_state:
            self.states[state] = self.states[state] | left if state in self.states else left
        if statement.completes in self._classes:
            self._classes[statement.completes].gap = left
            return left
        for name in statement.scope.binds:
            namespace.outdate_all(left) if name == STAR else namespace.withhold(name, left)
            namespace.bound_by[name] = statement
        return left

    def refuse(self, statement: Statement, gap: Gap) -> Gap:
        self.wanted |= gap.left_out
        self.failures.append(Failure(statement, statement.node, replace(gap, name="", place=statement.place)))
        return self.leave_out(statement, gap)

    def run(self, statement: Statement, code: Callable[[], object] | None = None) -> Gap | None:
        namespace = self.namespace(statement)
        gap = self.attempt(statement, statement.node, code or partial(self._execute, statement))
        if gap is not None:
            if statement.loads and (path := self.states.get(IMPORT_PATH)):
                self.wanted |= path.left_out
            gap = self.leave_out(statement, gap)
            self._salvage(statement, gap)
            return gap
        for name in statement.scope.binds:
            namespace.settle(name)
            namespace.bound_by[name] = statement
        return None

    def _salvage(self, statement: Statement, gap: Gap) -> None:
        """What is sure of a statement that has failed."""
        namespace, node = self.namespace(statement), statement.node
        if isinstance(node, ast.Import) and statement.source[0] == "warp" and "warp" in statement.scope.binds:
            # `import warp.sim`, from an older Warp.
            namespace.bind("warp", wp)
        elif isinstance(node, ast.ClassDef) and gap.cause and is_plain(node) and not statement.completes:
            body = ClassBody(namespace, node, partial(self.attempt, statement), constants=True)
            body.gap = gap
            namespace.bind(node.name, body.stand_in)

    def _execute(self, statement: Statement) -> None:
        namespace, node = self.namespace(statement), statement.node
        for state in self.analysis.of_running(statement).reads_state & self.states.keys():
            namespace.watch.stop(self.states[state], state)
        if isinstance(node, ast.FunctionDef) and is_helper(node) and node.name in namespace.gaps:
            # Warp would not notice that the helper which this one overloads is missing.
            namespace.watch.stop(namespace.gaps[node.name], node.name)
        if statement.only_members and isinstance(node, ast.ClassDef):
            self._classes[statement] = ClassBody(namespace, node, partial(self.attempt, statement))
            namespace.values[node.name] = self._classes[statement].stand_in
        else:
            execute(namespace, node)

    def attempt(self, statement: Statement, node: ast.stmt, code: Callable[[], object]) -> Gap | None:
        place = f"{statement.module.label}:{node.lineno}"
        with self.importer.watch.meeting() as met:
            try:
                code()
            except BaseException as error:
                missing = isinstance(error, ModuleNotFoundError) and not is_everywhere(error.name or "")
                cause = f"it raised {type(error).__name__}: {error}"
                met += [] if met else [Gap(cause=cause, error=None if missing else error)]
        if not met:
            return None
        gap = reduce(or_, met)
        self.wanted |= gap.left_out
        self.failures.append(Failure(statement, node, gap if gap.name else replace(gap, place=place)))
        return replace(gap, place=place)
