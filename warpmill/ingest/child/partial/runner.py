"""Running or skipping one statement, and marking what is unknown afterwards."""

import ast
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any

import warp as wp

from warpmill.ingest.child.partial.aliasing import Aliases, Changes, changes_by
from warpmill.ingest.child.partial.analysis import IMPORT_PATH, EffectAnalysis
from warpmill.ingest.child.partial.classes import ClassBody, is_plain
from warpmill.ingest.child.partial.execution import execute
from warpmill.ingest.child.partial.importer import Importer, is_always_installed
from warpmill.ingest.child.partial.modules import Namespace, Unknown
from warpmill.ingest.child.partial.statements import STAR, Statement
from warpmill.ingest.child.partial.uses import is_helper


@dataclass(frozen=True)
class Failure:
    statement: Statement
    # The part of it that failed.
    node: ast.stmt
    unknown: Unknown


class Runner:
    """One import of the file. If it shows that more statements are needed, they are `wanted`, and it is done anew."""

    def __init__(self, analysis: EffectAnalysis, importer: Importer) -> None:
        self.analysis, self.importer = analysis, importer
        self.wanted: set[Statement] = set()
        self.failures: list[Failure] = []
        # Unknown state that no name holds; and stale objects, by identity, since a closure may still hold one.
        self.states: dict[str, Unknown] = {}
        self.objects: dict[int, tuple[Any, Unknown]] = {}
        self._aliases = Aliases()
        self._classes: dict[Statement, ClassBody] = {}

    def namespace(self, statement: Statement) -> Namespace:
        return self.importer.namespaces[statement.module.name]

    def changes(self, statement: Statement) -> Changes:
        changes = changes_by(self.analysis.of_running(statement).changes, self.importer.namespaces, self.analysis)
        changes.names.update(self._aliases.of(changes.objects.keys(), self.importer.namespaces.values()))
        return changes

    def skip(self, statement: Statement, unknown: Unknown) -> Unknown:
        """Nothing that it would have bound or changed can be used from here on."""
        namespace, changes = self.namespace(statement), self.changes(statement)
        left = replace(unknown, place=statement.place) if unknown.cause else unknown
        for key, value in changes.objects.items():
            self.objects[key] = value, (self.objects[key][1] | left if key in self.objects else left)
        for holder, name in changes.names:
            holder.mark_stale(name, left)
        for holder in changes.namespaces:
            holder.mark_all_stale(left)
        for state in self.analysis.of_running(statement).writes_state:
            self.states[state] = self.states[state] | left if state in self.states else left
        if statement.completes in self._classes:
            self._classes[statement.completes].unknown = left
            return left
        for name in statement.scope.binds:
            namespace.mark_all_stale(left) if name == STAR else namespace.mark_unknown(name, left)
            namespace.bound_by[name] = statement
        return left

    def refuse(self, statement: Statement, unknown: Unknown) -> Unknown:
        self.wanted |= unknown.skipped
        self.failures.append(Failure(statement, statement.node, replace(unknown, name="", place=statement.place)))
        return self.skip(statement, unknown)

    def run(self, statement: Statement, code: Callable[[], object] | None = None) -> Unknown | None:
        namespace = self.namespace(statement)
        unknown = self.attempt(statement, statement.node, code or partial(self._execute, statement))
        if not statement.loads:
            self._aliases.clear()
        if unknown is not None:
            if statement.loads and (path := self.states.get(IMPORT_PATH)):
                self.wanted |= path.skipped
            unknown = self.skip(statement, unknown)
            self._salvage(statement, unknown)
            return unknown
        for name in statement.scope.binds:
            namespace.mark_known(name)
            namespace.bound_by[name] = statement
        return None

    def _salvage(self, statement: Statement, unknown: Unknown) -> None:
        """What is sure of a statement that has failed."""
        namespace, node = self.namespace(statement), statement.node
        if isinstance(node, ast.Import) and statement.source[0] == "warp" and "warp" in statement.scope.binds:
            # `import warp.sim`, from an older Warp.
            namespace.bind("warp", wp)
        elif isinstance(node, ast.ClassDef) and unknown.cause and is_plain(node) and not statement.completes:
            body = ClassBody(namespace, node, partial(self.attempt, statement), constants=True)
            body.unknown = unknown
            namespace.bind(node.name, body.stub)

    def _execute(self, statement: Statement) -> None:
        namespace, node = self.namespace(statement), statement.node
        for state in self.analysis.of_running(statement).reads_state & self.states.keys():
            namespace.tracker.stop(self.states[state], state)
        if isinstance(node, ast.FunctionDef) and is_helper(node) and node.name in namespace.unknowns:
            # Warp would not notice that the helper which this one overloads is missing.
            namespace.tracker.stop(namespace.unknowns[node.name], node.name)
        if statement.only_members and isinstance(node, ast.ClassDef):
            self._classes[statement] = ClassBody(namespace, node, partial(self.attempt, statement))
            namespace.values[node.name] = self._classes[statement].stub
        else:
            execute(namespace, node)

    def attempt(self, statement: Statement, node: ast.stmt, code: Callable[[], object]) -> Unknown | None:
        place = f"{statement.module.label}:{node.lineno}"
        with self.importer.tracker.recording() as met:
            try:
                code()
            except BaseException as error:
                missing = isinstance(error, ModuleNotFoundError) and not is_always_installed(error.name or "")
                cause = f"it raised {type(error).__name__}: {error}"
                met += [] if met else [Unknown(cause=cause, error=None if missing else error)]
        if not met:
            return None
        unknown = reduce(or_, met)
        self.wanted |= unknown.skipped
        self.failures.append(Failure(statement, node, unknown if unknown.name else replace(unknown, place=place)))
        return replace(unknown, place=place)
