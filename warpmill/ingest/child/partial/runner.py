"""Running or skipping one statement, and marking what is unknown afterwards."""

import ast
import copy
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import or_
from typing import Any, NoReturn

import warp as wp

from warpmill.ingest.child.partial.aliasing import Aliases, Changes, changes_by
from warpmill.ingest.child.partial.analysis import IMPORT_PATH, EffectAnalysis
from warpmill.ingest.child.partial.modules import Importer, Namespace, Unknown, is_always_installed, namespace_of
from warpmill.ingest.child.partial.statements import STAR, Statement
from warpmill.ingest.child.partial.uses import Scope, dotted, is_declaration, is_helper

# A name that no program can have. We use it to pass a value into the program's code.
_GIVEN = "<given>"
# Runs a statement's code. If that fails, it returns why the statement's names are unknown.
Attempt = Callable[[ast.stmt, Callable[[], object]], Unknown | None]


def evaluate(namespace: Namespace, node: ast.expr) -> Any:
    code = compile(ast.Expression(node), namespace.parsed.path, "eval", dont_inherit=True)
    return eval(code, namespace.values)


def _execute_in(namespace: Namespace, node: ast.stmt, scope: dict[str, Any] | None = None) -> None:
    """Run a statement under its file's own name and line numbers, by which Warp finds a function's text."""
    tree, parsed = ast.Module([_with_deferred_annotations(namespace, node)], []), namespace.parsed
    exec(compile(tree, parsed.path, "exec", parsed.compiler_flags, dont_inherit=True), namespace.values, scope)


def enter(namespace: Namespace, node: ast.With, stack: ExitStack) -> None:
    """Run the head of a `with` statement, and leave its contexts on the stack."""
    for item in node.items:
        value = stack.enter_context(evaluate(namespace, item.context_expr))
        if item.optional_vars:
            scope, given = {_GIVEN: value}, ast.copy_location(ast.Name(_GIVEN, ast.Load()), node)
            _execute_in(namespace, ast.copy_location(ast.Assign([item.optional_vars], given), node), scope)
            namespace.values.update({name: value for name, value in scope.items() if name != _GIVEN})


def _with_deferred_annotations(namespace: Namespace, node: Any) -> Any:
    """Quote each annotation that uses an unknown name, so that `def make(x: torch.Tensor)` runs without torch."""
    if not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AnnAssign | ast.arg):
        return node
    if isinstance(node, ast.FunctionDef) and is_declaration(node):
        return node
    node = copy.copy(node)
    for label in ("annotation", "returns"):
        written = getattr(node, label, None)
        if written and any(_is_unknown(namespace, dotted(part)) for part in ast.walk(written)):
            # `dataclasses` looks up the name that a string starts with, to see whether it is ClassVar.
            head = written.value if isinstance(written, ast.Subscript) else written
            text = f"({ast.unparse(written)})" if _is_unknown(namespace, dotted(head)) else ast.unparse(written)
            setattr(node, label, ast.copy_location(ast.Constant(text), written))
    if isinstance(node, ast.ClassDef):
        # Warp reads a struct's fields at once.
        fields = {member for member in node.body if is_declaration(node) and isinstance(member, ast.AnnAssign)}
        node.body = [each if each in fields else _with_deferred_annotations(namespace, each) for each in node.body]
    elif isinstance(node, ast.FunctionDef):
        node.args = copy.copy(node.args)
        for label, held in ast.iter_fields(node.args):
            deferred = [
                _with_deferred_annotations(namespace, each) for each in (held if isinstance(held, list) else [held])
            ]
            setattr(node.args, label, deferred if isinstance(held, list) else deferred[0])
    return node


def _is_unknown(namespace: Namespace | None, path: tuple[str, ...]) -> bool:
    for name in path:
        if namespace is None or namespace.why_unknown(name):
            return namespace is not None
        value = namespace.values.get(name)
        namespace = namespace_of(value) if inspect.ismodule(value) else None
    return False


def _is_plain(node: ast.ClassDef) -> bool:
    """Whether the class has no base or decorator. One such as `Enum` may change the values that the body gives."""
    return not (node.bases or node.keywords or node.decorator_list)


class _ClassBody(dict[str, Any]):
    """Runs a class's members one by one, for a class that cannot be made whole, as when its base is missing.

    `stub` stands in for the class. It has the kernels, helpers and structs, and any other use of it is stopped. This
    object is both the members' shared namespace and the metaclass that hands that namespace to each of them.
    """

    def __init__(self, namespace: Namespace, node: ast.ClassDef, attempt: Attempt, constants: bool = False) -> None:
        self._tracker, self._name, self._unknowns = namespace.tracker, node.name, dict[str, Unknown]()
        self._module = namespace.parsed.name
        # Why the class itself could not be made.
        self.unknown = Unknown()
        given = ast.copy_location(ast.Name(_GIVEN, ast.Load()), node)
        for member in node.body:
            alone = copy.copy(node)
            alone.body, alone.keywords = [member], [ast.copy_location(ast.keyword("metaclass", given), node)]
            if unknown := attempt(member, partial(_execute_in, namespace, alone, {_GIVEN: self})):
                for name in Scope("", [member]).binds:
                    self._unknowns[name] = unknown
                    self.pop(name, None)
        declared = Scope("", filter(is_declaration, node.body)).binds & self.keys()
        if constants:
            # Only numbers and types: a member that failed may have been about to change a list.
            declared |= {name for name, value in self.items() if isinstance(value, int | float | type)}
        self.stub = self._stub({name: getattr(self[name], "__func__", self[name]) for name in declared})

    def _stub(self, members: dict[str, Any]) -> object:
        def refuse(*_: object, **__: object) -> NoReturn:
            self._tracker.stop(self.unknown, self._name)

        def attribute(_: object, name: str) -> NoReturn:
            if name.startswith(("__", "_wp_")):
                raise AttributeError(name)
            self._tracker.stop(self._unknowns.get(name, self.unknown), f"{self._name}.{name}")

        methods = dict.fromkeys(("__call__", "__setattr__", "__delattr__", "__iter__"), refuse)
        metaclass = type("Unmade", (type,), {**methods, "__getattr__": attribute})
        return metaclass(self._name, (), {**members, "__init_subclass__": refuse, "__module__": self._module})

    def __missing__(self, name: str) -> NoReturn:
        if name in self._unknowns:
            self._tracker.stop(self._unknowns[name], name)
        raise KeyError(name)

    def __prepare__(self, *_: object) -> "_ClassBody":
        return self

    def __call__(self, *_: object) -> None:
        pass


@dataclass(frozen=True)
class Failure:
    statement: Statement
    # The part that failed: the whole statement, or one member of a class.
    node: ast.stmt
    unknown: Unknown


class Runner:
    """The state of one attempt to import the file. Statements that turn out to be needed are added to `wanted`."""

    def __init__(self, analysis: EffectAnalysis, importer: Importer) -> None:
        self.analysis, self.importer = analysis, importer
        self.wanted: set[Statement] = set()
        self.failures: list[Failure] = []
        # Unknown global state, such as `os.environ`; and stale objects by id, since a closure may still hold one.
        self.states: dict[str, Unknown] = {}
        self.objects: dict[int, tuple[Any, Unknown]] = {}
        self._aliases = Aliases()
        self._classes: dict[Statement, _ClassBody] = {}

    def namespace(self, statement: Statement) -> Namespace:
        return self.importer.namespaces[statement.module.name]

    def changes(self, statement: Statement) -> Changes:
        changes = changes_by(self.analysis.of_running(statement).changes, self.importer.namespaces, self.analysis)
        changes.names.update(self._aliases.of(changes.objects.keys(), self.importer.namespaces.values()))
        return changes

    def skip(self, statement: Statement, unknown: Unknown) -> Unknown:
        """Skip the statement, and mark as unknown all that it would have bound or changed."""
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
        """Skip a needed statement because it depends on something unknown, and record that as a failure."""
        self.wanted |= unknown.skipped
        self.failures.append(Failure(statement, statement.node, replace(unknown, name="", place=statement.place)))
        return self.skip(statement, unknown)

    def run(self, statement: Statement, code: Callable[[], object] | None = None) -> Unknown | None:
        """Run the statement, or `code` in its place. If that fails, return why its names are unknown."""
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
        """Bind what is still certain of a statement that has failed."""
        namespace, node = self.namespace(statement), statement.node
        if isinstance(node, ast.Import) and statement.source[0] == "warp" and "warp" in statement.scope.binds:
            # `import warp.sim`, written for an older Warp, fails but would still have bound `warp`.
            namespace.bind("warp", wp)
        elif isinstance(node, ast.ClassDef) and unknown.cause and _is_plain(node) and not statement.completes:
            body = _ClassBody(namespace, node, partial(self.attempt, statement), constants=True)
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
            self._classes[statement] = _ClassBody(namespace, node, partial(self.attempt, statement))
            namespace.values[node.name] = self._classes[statement].stub
        else:
            _execute_in(namespace, node)

    def attempt(self, statement: Statement, node: ast.stmt, code: Callable[[], object]) -> Unknown | None:
        """Call `code`. If it raises or uses an unknown name, record the failure and return the reason."""
        place = f"{statement.module.label}:{node.lineno}"
        with self.importer.tracker.recording() as noticed:
            try:
                code()
            except BaseException as error:
                missing = isinstance(error, ModuleNotFoundError) and not is_always_installed(error.name or "")
                cause = f"it raised {type(error).__name__}: {error}"
                noticed += [] if noticed else [Unknown(cause=cause, error=None if missing else error)]
        if not noticed:
            return None
        unknown = reduce(or_, noticed)
        self.wanted |= unknown.skipped
        self.failures.append(Failure(statement, node, unknown if unknown.name else replace(unknown, place=place)))
        return replace(unknown, place=place)
