"""Splitting a module's text into statements that can be run or skipped one by one."""

import __future__

import ast
import copy
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from warpmill.ingest.child.partial.uses import (
    Scope,
    Use,
    absolute_name,
    dotted,
    is_declaration,
    last_name,
    uses_when_called,
)

STAR = "*"


@dataclass(eq=False)
class Statement:
    """One step of a module. An import gives one for each name. For an `if`, `try` or `with`, it is only the head."""

    module: "ParsedModule"
    node: ast.stmt
    parent: "Statement | None"
    number: int
    scope: Scope
    # The blocks under the head. For `try`: the body, `else`, `finally`, and each handler.
    branches: list[list["Statement"]] = field(default_factory=list)
    # For an import: the module that it loads, and what it binds, such as ("a", ("b",)) for `from a import b`.
    loads: str = ""
    source: tuple[str, tuple[str, ...]] = ("", ())
    # A class with kernels or helpers gives two statements: `only_members`, and the whole class that `completes` it.
    only_members: bool = False
    completes: "Statement | None" = None

    @property
    def place(self) -> str:
        return f"{self.module.label}:{self.node.lineno}"

    @cached_property
    def later_uses(self) -> set[Use]:
        return set[Use]().union(*(uses_when_called(function, self.module.package) for function in self.scope.functions))

    def spans(self, line: int) -> bool:
        first = min(node.lineno for node in (self.node, *getattr(self.node, "decorator_list", ())))
        return not self.branches and first <= line <= (self.node.end_lineno or first)


def flattened(statements: Iterable[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        for branch in statement.branches:
            yield from flattened(branch)


def source_at(stem: Path) -> Path | None:
    """Find the source for a path without suffix as Python does: a package, a module, or a namespace package."""
    files = (stem / "__init__.py", stem.parent / f"{stem.name}.py")
    return next((path for path in files if path.is_file()), stem if stem.is_dir() else None)


class ParsedModule:
    def __init__(self, name: str, path: Path) -> None:
        """`path` is a file, or the folder of a namespace package."""
        self.name, self.path, self.error = name, path, ""
        self.folder = path if path.is_dir() else path.parent if path.stem == "__init__" else None
        self.package = name if self.folder else name.rpartition(".")[0]
        self.label = "/".join(path.parts[-1 - name.count(".") - (path.stem == "__init__") :])
        self.compiler_flags = 0
        self.statements: list[Statement] = []
        self._binders: dict[str, list[Statement]] = defaultdict(list)
        try:
            with warnings.catch_warnings(action="ignore"):
                self.body = [] if path.is_dir() else self._block(ast.parse(path.read_bytes()).body, None)
        except (OSError, SyntaxError, ValueError, RecursionError) as error:
            self.body, self.error = [], f"it cannot be read: {error}"

    def binders(self, name: str, user: Statement | None = None) -> Iterator[Statement]:
        """Yield the statements that may have bound the name when `user` runs, or else when the module has run."""
        candidates = sorted((*self._binders.get(name, ()), *self._binders.get(STAR, ())), key=lambda s: -s.number)
        for statement in candidates:
            if user is None or statement.number < user.number:
                yield statement
                sure = statement.parent is None and not isinstance(statement.node, ast.For | ast.While | ast.Match)
                if sure and name in statement.scope.binds and not statement.completes:
                    return

    def _block(self, nodes: Iterable[ast.stmt], parent: Statement | None) -> list[Statement]:
        return [statement for node in nodes for statement in self._statements(node, parent)]

    def _add(self, node: ast.stmt, parent: Statement | None, head: Iterable[ast.AST] | None = None) -> Statement:
        scope = Scope(self.package, [node] if head is None else head)
        statement = Statement(self, node, parent, len(self.statements), scope)
        self.statements.append(statement)
        for name in scope.binds:
            self._binders[name].append(statement)
        return statement

    def _compound(
        self, node: ast.stmt, parent: Statement | None, head: Iterable[ast.AST], *blocks: list[ast.stmt]
    ) -> Statement:
        statement = self._add(node, parent, head)
        statement.branches = [self._block(block, statement) for block in blocks]
        return statement

    def _statements(self, node: ast.stmt, parent: Statement | None) -> Iterator[Statement]:
        match node:
            case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.Global():
                pass
            case ast.ImportFrom(module="__future__", names=names):
                if any(alias.name == "annotations" for alias in names):
                    self.compiler_flags = __future__.annotations.compiler_flag
            case ast.Import() | ast.ImportFrom():
                yield from (self._import(node, alias, parent) for alias in node.names)
            case ast.If(test=test) if (known := _outcome_on_import(test)) is not None:
                yield from self._block(node.body if known else node.orelse, parent)
            case ast.If(test=test):
                yield self._compound(node, parent, [ast.UnaryOp(ast.Not(), test)], node.body, node.orelse)
            case ast.With(items=[ast.withitem(context_expr=ast.Call() as call)]) if last_name(call) == "suppress":
                handler = ast.ExceptHandler(ast.copy_location(ast.Tuple(call.args, ast.Load()), call), None, [])
                yield from self._statements(ast.copy_location(ast.Try(node.body, [handler], [], []), node), parent)
            case ast.With() if any(map(is_declaration, ast.walk(node))):
                yield self._compound(node, parent, node.items, node.body)
            case ast.Try(handlers=handlers):
                blocks = (node.body, node.orelse, node.finalbody, *(handler.body for handler in handlers))
                yield self._compound(node, parent, filter(None, (handler.type for handler in handlers)), *blocks)
            case ast.ClassDef() if not is_declaration(node) and any(map(is_declaration, node.body)):
                members, whole = self._add(self._only_declarations(node), parent), self._add(node, parent)
                members.only_members, whole.completes = True, members
                yield from (members, whole)
            case ast.Assign(targets=[ast.Tuple(elts=names)], value=ast.Tuple(elts=values)) if _can_split(names, values):
                pairs = zip(names, values, strict=True)
                yield from (self._add(ast.copy_location(ast.Assign([a], b), node), parent) for a, b in pairs)
            case ast.AnnAssign(value=None):
                pass
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                yield self._add(ast.copy_location(ast.Assign([target], value), node), parent)
            case _:
                yield self._add(node, parent)

    def _import(self, node: ast.Import | ast.ImportFrom, alias: ast.alias, parent: Statement | None) -> Statement:
        single = copy.copy(node)
        single.names = [alias]
        statement = self._add(single, parent)
        if isinstance(node, ast.ImportFrom):
            statement.loads = absolute_name(node, self.package)
            statement.source = statement.loads, (alias.name,)
        else:
            statement.loads = alias.name
            statement.source = alias.name if alias.asname else alias.name.partition(".")[0], ()
        return statement

    def _only_declarations(self, node: ast.ClassDef) -> ast.ClassDef:
        """Copy the class with only its kernels, helpers and structs and what they use, and no bases or decorators."""
        kept, wanted = list[ast.stmt](), set[str]()
        for member in reversed(node.body):
            scope = Scope(self.package, [member])
            if is_declaration(member) or scope.binds & wanted:
                kept.insert(0, member)
                wanted.update(name for use in scope.uses for name in use.path[:1])
        bare = copy.copy(node)
        bare.bases, bare.keywords, bare.decorator_list, bare.body = [], [], [], kept
        return bare


def _can_split(targets: list[ast.expr], values: list[ast.expr]) -> bool:
    """Whether `a, b = x, y` means the same as two assignments."""
    names = {target.id for target in targets if isinstance(target, ast.Name)}
    parts = [part for value in values for part in ast.walk(value)]
    return len(names) == len(targets) == len(values) and not any(
        isinstance(part, ast.Starred | ast.Call) or getattr(part, "id", "") in names for part in parts
    )


def _outcome_on_import(test: ast.expr) -> bool | None:
    """Return the value of a condition that is the same on every import, such as `TYPE_CHECKING`, or else None."""
    match test:
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            known = _outcome_on_import(operand)
            return None if known is None else not known
        case ast.Compare(left=ast.Name(id="__name__"), ops=[ast.Eq()], comparators=[ast.Constant(value="__main__")]):
            return False
    return False if dotted(test)[-1:] == ("TYPE_CHECKING",) else None
