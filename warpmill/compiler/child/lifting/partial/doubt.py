"""Statements of which it is not known whether a real import runs them, as those after `try: import torch`.

What only they define is true if it is used at all. What they would change, or define in another way, is not known.
"""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, replace

from warpmill.compiler.child.lifting.partial.effects import options_of
from warpmill.compiler.child.lifting.partial.namespace import Gap, Namespace
from warpmill.compiler.child.lifting.partial.outline import STAR, Statement, flattened
from warpmill.compiler.child.lifting.partial.running import Run
from warpmill.kernels.fingerprint import is_kernel

_UNDECIDED = "it depends on a branch that cannot be decided, since "


@dataclass(frozen=True)
class Doubt:
    gap: Gap
    statements: frozenset[Statement]

    @classmethod
    def about(cls, statements: Iterable[Statement], gap: Gap) -> "Doubt":
        cause = gap.cause and _UNDECIDED + gap.cause.removeprefix(_UNDECIDED)
        return cls(replace(gap, cause=cause, error=None), frozenset(flattened(statements)))

    def contests(self, statement: Statement, rival: Statement | None) -> bool:
        """`rival` has bound the same name before."""
        if rival is None or rival in self.statements or (_sets_none(rival) and _defines(statement)):
            return False
        return not (rival.loads and rival.source == statement.source)

    def allows(self, statement: Statement, run: Run) -> bool:
        if is_kernel(statement.node):
            return True
        bound_by, changes = run.namespace(statement).bound_by, run.changes(statement)
        states = run.analysis.of_running(statement).writes_state
        if statement.parent is None:
            # The whole module is in doubt, and its options with it.
            states = states - {options_of(statement.module.name)}
        names = bound_by if STAR in statement.scope.binds else statement.scope.binds
        return not (
            states
            or changes.namespaces
            or any(holder.bound_by.get(name) not in self.statements for holder, name in changes.names)
            or any(self.contests(statement, bound_by.get(name)) for name in names)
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
