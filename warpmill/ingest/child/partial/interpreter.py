"""Walking the program's modules in the order of a real import, through `if`, `try`, `with` and imports."""

import ast
import importlib
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import or_

from warpmill.ingest.child.partial.analysis import EffectAnalysis, options_of
from warpmill.ingest.child.partial.modules import (
    Importer,
    Namespace,
    Unknown,
    exported,
    import_name,
    is_always_installed,
    is_installed,
    not_installed,
)
from warpmill.ingest.child.partial.resolution import unknowns_of_primal
from warpmill.ingest.child.partial.runner import Runner, enter, evaluate
from warpmill.ingest.child.partial.statements import STAR, Statement, flattened
from warpmill.records.fingerprint import is_kernel

_UNDECIDED = "it depends on a branch that cannot be decided, since "


@dataclass(frozen=True)
class UndecidedBranch:
    """Statements that a real import may or may not run, such as those after `try: import torch`.

    A name that only they define can be trusted, since code that uses it must have run them. Anything that they change
    or redefine is unknown.
    """

    unknown: Unknown
    statements: frozenset[Statement]

    @classmethod
    def around(cls, statements: Iterable[Statement], unknown: Unknown) -> "UndecidedBranch":
        return cls(unknown, frozenset(flattened(statements))).because(unknown)

    def because(self, unknown: Unknown) -> "UndecidedBranch":
        cause = unknown.cause and _UNDECIDED + unknown.cause.removeprefix(_UNDECIDED)
        return replace(self, unknown=replace(unknown, cause=cause, error=None))

    def conflicts(self, statement: Statement, earlier: Statement | None) -> bool:
        """Whether the statement may give a name another value than `earlier` did, which bound it before."""
        if earlier is None or earlier in self.statements or (_sets_none(earlier) and _defines(statement)):
            return False
        return not (earlier.loads and earlier.source == statement.source)

    def allows(self, statement: Statement, runner: Runner) -> bool:
        """Whether the statement is safe to run: it changes nothing that was defined outside the branch."""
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


def _is_placeholder(statement: Statement, namespace: Namespace) -> bool:
    """Whether the statement only sets a module or function to None, as in `except ImportError: wp = None`."""
    return _sets_none(statement) and all(_defines(namespace.bound_by.get(name)) for name in statement.scope.binds)


def _sets_none(statement: Statement) -> bool:
    node = statement.node
    return isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant) and node.value.value is None


def _defines(statement: Statement | None) -> bool:
    """Whether the statement binds a function, class or module. No kernel could use None in its place."""
    return statement is not None and isinstance(statement.node, ast.FunctionDef | ast.ClassDef | ast.Import)


def _joined(first: Unknown | None, second: Unknown | None) -> Unknown | None:
    return first | second if first else second


class Interpreter:
    def __init__(self, analysis: EffectAnalysis, target: str, needed: Collection[Statement]) -> None:
        self._analysis, self._target, self._needed = analysis, target, needed
        self.importer = Importer(analysis.program, self._module)
        self.runner = Runner(analysis, self.importer)
        # The undecided branch, if any, around the import statement that is being run.
        self._branch: UndecidedBranch | None = None

    @cached_property
    def _always_imported(self) -> set[str]:
        return self._analysis.program.always_imported(self._target)

    def _module(self, namespace: Namespace) -> None:
        parsed, outer = namespace.parsed, self._branch
        sure = outer is None or parsed.name in self._always_imported
        self._block(parsed.body, None if sure or outer is None else UndecidedBranch.around(parsed.body, outer.unknown))
        self._branch = outer

    def _block(self, statements: Iterable[Statement], branch: UndecidedBranch | None) -> Unknown | None:
        """Run a block. Like the methods below, return None if it ran as in a real import, or else why not."""
        unknown = None
        for statement in statements:
            unknown = _joined(unknown, self._step(statement, branch))
        return unknown

    def _step(self, statement: Statement, branch: UndecidedBranch | None) -> Unknown | None:
        match statement.node:
            case ast.If(test=test):
                return self._if(statement, test, branch)
            case ast.Try(handlers=handlers):
                return self._try(statement, handlers, branch)
            case ast.With() as node if statement.branches:
                with ExitStack() as stack:
                    code = partial(enter, self.runner.namespace(statement), node, stack)
                    head = self._simple(statement, branch, code)
                    return _joined(head, self._block(statement.branches[0], branch))
        if statement.loads and self._analysis.program.module(statement.loads):
            return self._import_from_program(statement, branch)
        namespace = self.runner.namespace(statement)
        if statement.loads and not statement.parent and not is_installed(top := statement.loads.partition(".")[0]):
            namespace.missing_import = not_installed(top)
        return self._simple(statement, branch)

    def _simple(
        self, statement: Statement, branch: UndecidedBranch | None, code: Callable[[], object] | None = None
    ) -> Unknown | None:
        """Run, skip or refuse a statement that has no blocks, or the head of one that has."""
        if branch and _is_placeholder(statement, self.runner.namespace(statement)):
            return None
        # Imports of the standard library always run: `dataclass`, for one, looks for them in the module unseen.
        if statement not in self._needed and not (statement.loads and is_always_installed(statement.loads)):
            if self._analysis.makes_kernels_of(statement, self._target):
                self.runner.wanted.add(statement)
            return self.runner.skip(statement, Unknown(frozenset([statement])))
        if branch and not branch.allows(statement, self.runner):
            return self.runner.refuse(statement, branch.unknown)
        if unknowns := unknowns_of_primal(statement, self.runner):
            return self.runner.refuse(statement, reduce(or_, unknowns))
        return self.runner.run(statement, code)

    def _if(self, statement: Statement, test: ast.expr, branch: UndecidedBranch | None) -> Unknown | None:
        namespace, outcome = self.runner.namespace(statement), list[bool]()
        unknown = self._simple(statement, branch, lambda: outcome.append(bool(evaluate(namespace, test))))
        if unknown is None:
            return self._block(statement.branches[0 if outcome[0] else 1], branch)
        for block in statement.branches:
            self._block(block, UndecidedBranch.around(block, unknown | (branch.unknown if branch else None)))
        return unknown | Unknown(frozenset(flattened([statement])))

    def _try(
        self, statement: Statement, handlers: list[ast.ExceptHandler], branch: UndecidedBranch | None
    ) -> Unknown | None:
        body, otherwise, final, *on_error = statement.branches
        for position, child in enumerate(body):
            if unknown := self._step(child, branch):
                rest = [*body[position + 1 :], *otherwise]
                break
        else:
            return _joined(self._block(otherwise, branch), self._block(final, branch))
        caught = self._matching_handler(statement, handlers, unknown.error) if unknown.error else None
        if caught is not None:
            return _joined(self._block(on_error[caught], branch), self._block(final, branch))
        # It is not known whether a real import raises here, so any of the rest may run, and any handler.
        unknown |= branch.unknown if branch else None
        undecided = UndecidedBranch.around(rest, unknown)
        for child in rest:
            unknown |= self._step(child, undecided.because(unknown) if handlers else branch)
        for block in on_error:
            self._block(block, UndecidedBranch.around(block, unknown))
        return replace(unknown, error=None) | self._block(final, branch)

    def _matching_handler(
        self, statement: Statement, handlers: list[ast.ExceptHandler], error: BaseException
    ) -> int | None:
        namespace, catches = self.runner.namespace(statement), list[bool]()

        def match() -> None:
            kinds = (evaluate(namespace, handler.type) if handler.type else BaseException for handler in handlers)
            catches.extend(isinstance(error, kind) for kind in kinds)

        self.runner.attempt(statement, statement.node, match)
        if True not in catches:
            return None
        if name := handlers[catches.index(True)].name:
            namespace.bind(name, error)
        return catches.index(True)

    def _import_from_program(self, statement: Statement, branch: UndecidedBranch | None) -> Unknown | None:
        """Import one of the program's modules. This is never skipped, since that module runs only what is needed."""
        namespace, (home, path) = self.runner.namespace(statement), statement.source
        self._branch = branch
        importlib.import_module(statement.loads)
        source = self.importer.namespaces.get(home)
        if source is None or not path:
            # A whole module is bound. It may be outside the program, as `warp` is for one of Warp's examples.
            pairs, source = [(name, name) for name in statement.scope.binds], None
        elif path == (STAR,):
            pairs = [(name, name) for name in self._starred(source, namespace)]
        else:
            pairs = [(path[0], alias) for alias in statement.scope.binds]

        def bind() -> None:
            for name, alias in pairs:
                import_name(source, name, namespace, alias) if source else namespace.bind(alias, sys.modules[home])

        if failure := self.runner.attempt(statement, statement.node, bind):
            return self.runner.skip(statement, failure)
        loaded = (self.importer.namespaces.get(name) for name in (statement.loads, ".".join((home, *path))))
        missing_import = next((each.missing_import for each in loaded if each and each.missing_import), None)
        if statement.parent is None:
            namespace.missing_import = namespace.missing_import or missing_import
        elif (
            missing_import and isinstance(statement.parent.node, ast.Try) and statement in statement.parent.branches[0]
        ):
            branch = branch or UndecidedBranch.around([statement], missing_import)
        for _, alias in pairs:
            if branch and branch.conflicts(statement, namespace.bound_by.get(alias)):
                namespace.mark_unknown(alias, replace(branch.unknown, place=statement.place))
            namespace.bound_by[alias] = statement
        return missing_import

    def _starred(self, source: Namespace, namespace: Namespace) -> list[str]:
        """List the names that `from source import *` binds. If they are not certain, make every name unknown."""
        if unknown := source.unknowns.get("__all__"):
            self.runner.wanted |= unknown.skipped
        if unknown := unknown or (None if "__all__" in source.values else source.wildcard):
            namespace.mark_all_stale(unknown)
        return [] if "__all__" in source.unknowns else exported(source)
