"""Finding the names that a piece of code binds and uses, and whether it may change their values."""

import ast
import importlib.util
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from typing import NamedTuple

DottedName = tuple[str, ...]
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Access(Enum):
    READ = auto()
    CALL = auto()
    # Passed to a function or bound to another name, through which it may be changed.
    PASS = auto()
    # Its items are passed on in that way, but the container itself is not.
    PASS_ITEMS = auto()
    # Changed in place, as by `x[0] = 1`.
    WRITE = auto()
    # Bound anew, as by `module.x = 1`.
    ASSIGN = auto()


WRITING = (Access.WRITE, Access.ASSIGN)


class Use(NamedTuple):
    # Empty for the module's own namespace, as in `globals()`.
    path: DottedName
    access: Access
    # The module in which the path starts, if a function imports the name itself.
    home: str | None = None
    # The function to which it is passed.
    callee: "Use | None" = None


_DECLARATIONS = ("kernel", "func", "func_native", "func_grad", "func_replay", "struct", "overload")
_CHANGING_METHODS = {"append", "extend", "insert", "remove", "pop", "popitem", "clear", "update", "setdefault", "add"}
_CHANGING_METHODS |= {"discard", "sort", "reverse", "fill"}
_FIRST_ARGUMENT = dict.fromkeys(("setattr", "delattr", "func_grad", "func_replay"), Access.WRITE)
_BUILTINS = dict.fromkeys(("len", "isinstance", "print", "float", "int", "bool", "str", "repr", "range"), Access.READ)
_BUILTINS |= dict.fromkeys(
    ("list", "tuple", "set", "dict", "sorted", "zip", "enumerate", "reversed"), Access.PASS_ITEMS
)
_BUILTINS |= dict.fromkeys(("sum", "min", "max", "any", "all", "frozenset"), Access.PASS_ITEMS)


def dotted(node: ast.AST) -> DottedName:
    """Return ("a", "b") for `a.b`, or () for anything other than a name and its attributes."""
    if isinstance(node, ast.Attribute):
        return (*owner, node.attr) if (owner := dotted(node.value)) else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def last_name(node: ast.expr) -> str:
    return "".join(dotted(node.func if isinstance(node, ast.Call) else node)[-1:])


def is_declaration(node: ast.AST) -> bool:
    """Whether it is a kernel, helper or struct, whose body Warp reads and Python does not run."""
    return any(last_name(decorator) in _DECLARATIONS for decorator in getattr(node, "decorator_list", ()))


def is_helper(node: ast.AST) -> bool:
    return any(last_name(decorator) in ("func", "func_native") for decorator in getattr(node, "decorator_list", ()))


def absolute_name(node: ast.ImportFrom, package: str) -> str:
    """Return the full name of the imported module. A name that leads out of the package keeps its dots."""
    name = "." * node.level + (node.module or "")
    with suppress(ImportError):
        return importlib.util.resolve_name(name, package)
    return name


def annotations_of(function: Function) -> Iterator[ast.expr]:
    arguments = (node.annotation for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg))
    return filter(None, (*arguments, getattr(function, "returns", None)))


class Scope:
    """The names that some code binds and uses, without the uses inside its functions: a `def` does not run them."""

    def __init__(self, package: str, nodes: Iterable[ast.AST], annotations: bool = False) -> None:
        self.binds: set[str] = set()
        self.uses: set[Use] = set()
        self.functions: list[Function] = []
        self._package, self._annotations = package, annotations
        self._globals: set[str] = set()
        self._imports: dict[str, tuple[str, DottedName]] = {}
        for node in nodes:
            self._visit(node, Access.PASS)

    def _visit(self, node: ast.AST, access: Access, callee: Use | None = None) -> None:
        stored = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        match node:
            case ast.Constant():
                pass
            case ast.Name(id=name) if stored:
                self.binds.add(name)
            case ast.Name() | ast.Attribute() if path := dotted(node):
                self.uses.add(Use(path, Access.ASSIGN if stored else access, None, callee))
            case ast.Attribute(value=value):
                self._visit(value, Access.WRITE if stored else access, callee)
            case ast.Subscript(value=value, slice=ast.Name(id="__name__")) if dotted(value) == ("sys", "modules"):
                self.uses |= {Use((), Access.WRITE), Use(("sys",), Access.READ)}
            case ast.Subscript(value=value, slice=index):
                self._visit(
                    value, Access.WRITE if stored else Access.PASS_ITEMS if access is Access.PASS else access, callee
                )
                self._visit(index, Access.READ)
            case ast.Call():
                self._call(node)
            case ast.AugAssign(target=target, value=value):
                self._all((target, value), Access.PASS_ITEMS)
                self.uses |= {Use(path, Access.WRITE) for path in [dotted(target)] if path}
            case ast.For() | ast.comprehension():
                self._visit(node.iter, Access.PASS_ITEMS)
                self._all((child for child in ast.iter_child_nodes(node) if child is not node.iter), Access.PASS)
            case ast.If() | ast.While() | ast.IfExp():
                self._visit(node.test, Access.READ)
                self._all((child for child in ast.iter_child_nodes(node) if child is not node.test), access, callee)
            case ast.Compare() | ast.UnaryOp() | ast.JoinedStr() | ast.Assert() | ast.Raise():
                self._all(ast.iter_child_nodes(node), Access.READ)
            case ast.BinOp() | ast.Starred():
                self._all(ast.iter_child_nodes(node), Access.PASS_ITEMS if access is Access.PASS else access, callee)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda() | ast.ClassDef():
                self._definition(node)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.Global(names=names):
                self._globals.update(names)
            case _ if isinstance(node, Comprehension):
                inner = Scope(self._package, ast.iter_child_nodes(node))
                self.uses |= {use for use in inner.uses if not inner.binds.intersection(use.path[:1])}
                self.functions += inner.functions
            case _:
                if isinstance(node, ast.ExceptHandler | ast.MatchAs | ast.MatchStar) and node.name:
                    self.binds.add(node.name)
                self._all(ast.iter_child_nodes(node), access, callee)

    def _all(self, nodes: Iterable[ast.AST], access: Access, callee: Use | None = None) -> None:
        for node in nodes:
            self._visit(node, access, callee)

    def _call(self, node: ast.Call) -> None:
        path, name = dotted(node.func), last_name(node)
        self._visit(node.func, Access.CALL)
        if isinstance(node.func, ast.Attribute) and node.func.attr in _CHANGING_METHODS:
            self._visit(node.func, Access.WRITE)
        if path in (("globals",), ("exec",)):
            self.uses.add(Use((), Access.WRITE))
        if name in _FIRST_ARGUMENT:
            self._all(node.args[:1], _FIRST_ARGUMENT[name])
        access = _BUILTINS.get(name, Access.PASS) if len(path) == 1 else Access.PASS
        self._all((*node.args, *node.keywords), access, Use(path, Access.CALL) if path else None)

    def _definition(self, node: Function | ast.ClassDef) -> None:
        decorators = getattr(node, "decorator_list", ())
        self._all(decorators, Access.CALL)
        if not isinstance(node, ast.Lambda):
            self.binds.add(node.name)
            if is_helper(node):
                # If the name is a helper already, Warp adds this one to it as an overload.
                self.uses.add(Use((node.name,), Access.WRITE))
        if isinstance(node, ast.ClassDef):
            inner = Scope(self._package, (*node.bases, *node.keywords, *node.body))
            self.uses |= {use for use in inner.uses if use.access is not Access.WRITE or {*use.path[:1]} - inner.binds}
            self.functions += inner.functions
            return
        self._all(filter(None, (*node.args.defaults, *node.args.kw_defaults)), Access.PASS)
        if self._annotations or is_declaration(node):
            self._all(annotations_of(node), Access.READ)
        self.functions.append(node)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            self.binds.add(name)
            if isinstance(node, ast.ImportFrom):
                self._imports[name] = absolute_name(node, self._package), (alias.name,)
            else:
                self._imports[name] = alias.name if alias.asname else name, ()

    def _from_outside(self, use: Use, local: set[str]) -> Use | None:
        """Translate a use inside a function to one of a module's name, or return None if the name is local."""
        use = use._replace(callee=self._from_outside(use.callee, local)) if use.callee else use
        if use.home or not use.path:
            return use
        if use.path[0] in self._imports:
            home, start = self._imports[use.path[0]]
            return use._replace(home=home, path=(*start, *use.path[1:]))
        return None if use.path[0] in local else use


def uses_when_called(function: Function, package: str) -> set[Use]:
    """Return the outside names that calling the function uses. Its inner functions count as called too."""
    scope = Scope(package, function.body if isinstance(function.body, list) else [function.body], annotations=True)
    arguments = {node.arg for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)}
    local = (scope.binds | arguments) - scope._globals
    inside = scope.uses.union(*(uses_when_called(inner, package) for inner in scope.functions))
    uses = {outside for use in inside if (outside := scope._from_outside(use, local))}
    if is_declaration(function):
        return {Use(use.path, Access.READ, use.home) for use in uses}
    return uses | {Use((name,), Access.ASSIGN) for name in scope.binds & scope._globals}
