"""Statements of which it is not known whether a real import runs them, as those after `try: import torch`.

What only they define is true if it is used at all. What they would change, or define in another way, is not known.
"""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace

from warpmill.ingest.child.partial.analysis import options_of
from warpmill.ingest.child.partial.modules import Namespace, Unknown
from warpmill.ingest.child.partial.runner import Runner
from warpmill.ingest.child.partial.statements import STAR, Statement, flattened
from warpmill.records.fingerprint import is_kernel

_UNDECIDED = "it depends on a branch that cannot be decided, since "


@dataclass(frozen=True)
class UndecidedBranch:
    unknown: Unknown
    statements: frozenset[Statement]

    @classmethod
    def about(cls, statements: Iterable[Statement], unknown: Unknown) -> "UndecidedBranch":
        return cls(unknown, frozenset(flattened(statements))).because(unknown)

    def because(self, unknown: Unknown) -> "UndecidedBranch":
        cause = unknown.cause and _UNDECIDED + unknown.cause.removeprefix(_UNDECIDED)
        return replace(self, unknown=replace(unknown, cause=cause, error=None))

    def conflicts(self, statement: Statement, earlier: Statement | None) -> bool:
        """`earlier` has bound the same name before."""
        if earlier is None or earlier in self.statements or (_sets_none(earlier) and _defines(statement)):
            return False
        return not (earlier.loads and earlier.source == statement.source)

    def allows(self, statement: Statement, runner: Runner) -> bool:
        if is_kernel(statement.node):
            return True
        bound_by, changes = runner.namespace(statement).bound_by, runner.changes(statement)
        states = runner.analysis.of_running(statement).writes_state
        if statement.parent is None:
            # The whole module is in the branch, and so its options are too.
            states = states - {options_of(statement.module.name)}
        names = bound_by if STAR in statement.scope.binds else statement.scope.binds
        return not (
            states
            or changes.namespaces
            or any(holder.bound_by.get(name) not in self.statements for holder, name in changes.names)
            or any(self.conflicts(statement, bound_by.get(name)) for name in names)
        )


def is_placeholder(statement: Statement, namespace: Namespace) -> bool:
    """As in `except ImportError: wp = None`."""
    return _sets_none(statement) and all(_defines(namespace.bound_by.get(name)) for name in statement.scope.binds)


def _sets_none(statement: Statement) -> bool:
    node = statement.node
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant) and node.value.value is None


def _defines(statement: Statement | None) -> bool:
    """Whether it binds code or a module, which no kernel could use if it were None instead."""
    return statement is not None and isinstance(statement.node, ast.FunctionDef | ast.ClassDef | ast.Import)
