"""Going through the modules in the order of a real import, and through branches whose outcome may not be known."""

import ast
import importlib
import sys
from collections.abc import Callable, Collection, Iterable
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, partial

from warpmill.compiler.child.lifting.partial.doubt import Doubt, is_placeholder
from warpmill.compiler.child.lifting.partial.effects import Analysis
from warpmill.compiler.child.lifting.partial.execution import enter, evaluate
from warpmill.compiler.child.lifting.partial.importing import (
    Importer,
    absence_of,
    exported,
    is_everywhere,
    is_installed,
    share,
)
from warpmill.compiler.child.lifting.partial.namespace import Gap, Namespace
from warpmill.compiler.child.lifting.partial.outline import STAR, Statement, flattened
from warpmill.compiler.child.lifting.partial.running import Run


def _joined(first: Gap | None, second: Gap | None) -> Gap | None:
    return first | second if first else second


class Walk:
    def __init__(self, analysis: Analysis, target: str, needed: Collection[Statement]) -> None:
        self._analysis, self._target, self._needed = analysis, target, needed
        self.importer = Importer(analysis.program, self._module)
        self.run = Run(analysis, self.importer)
        # About the import statement that is being run.
        self._doubt: Doubt | None = None

    @cached_property
    def _always_imported(self) -> set[str]:
        return self._analysis.program.always_imported(self._target)

    def _module(self, namespace: Namespace) -> None:
        outline, outer = namespace.outline, self._doubt
        sure = outer is None or outline.name in self._always_imported
        self._block(outline.body, None if sure or outer is None else Doubt.about(outline.body, outer.gap))
        self._doubt = outer

    def _block(self, statements: Iterable[Statement], doubt: Doubt | None) -> Gap | None:
        """Each of these gives nothing if all has run as in a real import, and else why that is not known."""
        gap = None
        for statement in statements:
            gap = _joined(gap, self._step(statement, doubt))
        return gap

    def _step(self, statement: Statement, doubt: Doubt | None) -> Gap | None:
        match statement.node:
            case ast.If(test=test):
                return self._if(statement, test, doubt)
            case ast.Try(handlers=handlers):
                return self._try(statement, handlers, doubt)
            case ast.With() as node if statement.branches:
                with ExitStack() as stack:
                    head = self._simple(statement, doubt, partial(enter, self.run.namespace(statement), node, stack))
                    return _joined(head, self._block(statement.branches[0], doubt))
        if statement.loads and self._analysis.program.module(statement.loads):
            return self._own_import(statement, doubt)
        namespace = self.run.namespace(statement)
        if statement.loads and not statement.parent and not is_installed(top := statement.loads.partition(".")[0]):
            namespace.lacks = absence_of(top)
        return self._simple(statement, doubt)

    def _simple(
        self, statement: Statement, doubt: Doubt | None, code: Callable[[], object] | None = None
    ) -> Gap | None:
        if doubt and is_placeholder(statement, self.run.namespace(statement)):
            return None
        # Code such as `dataclass` looks for the standard library's names in a module without any use showing it.
        if statement not in self._needed and not (statement.loads and is_everywhere(statement.loads)):
            if self._analysis.makes_kernels_of(statement, self._target):
                self.run.wanted.add(statement)
            return self.run.leave_out(statement, Gap(frozenset([statement])))
        if doubt and not doubt.allows(statement, self.run):
            return self.run.refuse(statement, doubt.gap)
        return self.run.run(statement, code)

    def _if(self, statement: Statement, test: ast.expr, doubt: Doubt | None) -> Gap | None:
        namespace, outcome = self.run.namespace(statement), list[bool]()
        gap = self._simple(statement, doubt, lambda: outcome.append(bool(evaluate(namespace, test))))
        if gap is None:
            return self._block(statement.branches[0 if outcome[0] else 1], doubt)
        for branch in statement.branches:
            self._block(branch, Doubt.about(branch, gap | (doubt.gap if doubt else None)))
        return gap | Gap(frozenset(flattened([statement])))

    def _try(self, statement: Statement, handlers: list[ast.ExceptHandler], doubt: Doubt | None) -> Gap | None:
        body, otherwise, final, *remedies = statement.branches
        gap, inner = None, doubt
        for position, child in enumerate(body):
            outcome = self._step(child, inner)
            if outcome is None:
                continue
            if (
                gap is None
                and outcome.error
                and (caught := self._catcher(statement, handlers, outcome.error)) is not None
            ):
                return _joined(self._block(remedies[caught], doubt), self._block(final, doubt))
            rest = (
                inner.statements
                if gap and inner
                else Doubt.about([*body[position + 1 :], *otherwise], outcome).statements
            )
            gap = _joined(gap, outcome)
            inner = Doubt.about(rest, outcome | gap | (doubt.gap if doubt else None)) if handlers else doubt
        after = self._block(otherwise, inner)
        for remedy in remedies if gap and inner else ():
            assert inner is not None
            self._block(remedy, Doubt.about(remedy, inner.gap))
        return _joined(_joined(gap and replace(gap, error=None), after), self._block(final, doubt))

    def _catcher(self, statement: Statement, handlers: list[ast.ExceptHandler], error: BaseException) -> int | None:
        namespace, catches = self.run.namespace(statement), list[bool]()

        def match() -> None:
            kinds = (evaluate(namespace, handler.type) if handler.type else BaseException for handler in handlers)
            catches.extend(isinstance(error, kind) for kind in kinds)

        self.run.attempt(statement, statement.node, match)
        if True not in catches:
            return None
        if name := handlers[catches.index(True)].name:
            namespace.bind(name, error)
        return catches.index(True)

    def _own_import(self, statement: Statement, doubt: Doubt | None) -> Gap | None:
        """Always run, since it costs nothing: the module too runs only what is needed."""
        namespace, (home, path) = self.run.namespace(statement), statement.source
        self._doubt = doubt
        importlib.import_module(statement.loads)
        source = self.importer.namespaces.get(home)
        if source is None or not path:
            # Warp, for one of its examples, is not the program's.
            pairs, source = [(name, name) for name in statement.scope.binds], None
        elif path == (STAR,):
            pairs = [(name, name) for name in self._starred(source, namespace)]
        else:
            pairs = [(path[0], alias) for alias in statement.scope.binds]

        def bind() -> None:
            for name, alias in pairs:
                share(source, name, namespace, alias) if source else namespace.bind(alias, sys.modules[home])

        if failure := self.run.attempt(statement, statement.node, bind):
            return self.run.leave_out(statement, failure)
        loaded = (self.importer.namespaces.get(name) for name in (statement.loads, ".".join((home, *path))))
        lacks = next((each.lacks for each in loaded if each and each.lacks), None)
        if statement.parent is None:
            namespace.lacks = namespace.lacks or lacks
        elif lacks and isinstance(statement.parent.node, ast.Try) and statement in statement.parent.branches[0]:
            doubt = doubt or Doubt.about([statement], lacks)
        for _, alias in pairs:
            if doubt and doubt.contests(statement, namespace.bound_by.get(alias)):
                namespace.withhold(alias, replace(doubt.gap, place=statement.place))
            namespace.bound_by[alias] = statement
        return lacks

    def _starred(self, source: Namespace, namespace: Namespace) -> list[str]:
        if gap := source.gaps.get("__all__"):
            self.run.wanted |= gap.left_out
        if gap := gap or (None if "__all__" in source.values else source.wildcard):
            namespace.outdate_all(gap)
        return [] if "__all__" in source.gaps else exported(source)
