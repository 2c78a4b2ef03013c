"""Static analysis of the program: which statements a name comes from, and what side effects a statement has."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from warpmill.ingest.child.lifting.settings import DEFAULTS
from warpmill.ingest.child.partial.statements import STAR, ParsedModule, Statement, source_at
from warpmill.ingest.child.partial.uses import WRITING, Access, Use, is_declaration, uses_when_called
from warpmill.records.fingerprint import is_kernel

# A statement that binds the name, or the full name of something outside the program, such as `warp.kernel`.
Origin = Statement | str
# Cached because a package's files import mostly the same modules.
_parsed = cache(ParsedModule)
# Global state that lies outside the program's modules. `_STATES` maps a dotted name to the state that it touches.
CONFIG, IMPORT_PATH = "warp.config", "sys.path"
_STATES = {"os.environ": "os.environ", "os.getenv": "os.environ", IMPORT_PATH: IMPORT_PATH}
# Each random draw changes a global generator, unless the call makes a generator of its own.
_GENERATORS = ("random.", "numpy.random.")
_OWN_GENERATORS = ("default_rng", "Generator", "RandomState", "Random")
_OPTIONS = ("warp.set_module_options", "warp.get_module_options", "warp.get_module")
# These functions neither change their arguments nor keep a reference to them.
_COPYING = ("warp.", "math.", "jax.numpy.", "torch.tensor")


class Program:
    """The modules that are read from source. It follows names through their imports without running anything."""

    def __init__(self, packages: Mapping[str, Path], files: Mapping[str, Path]) -> None:
        """`packages` gives paths without a suffix. `files` gives the modules whose paths their names do not tell."""
        self.packages, self._files = packages, files
        self.module = cache(self._module)
        self._origins: dict[tuple[str, tuple[str, ...]], frozenset[Origin]] = {}

    def owns(self, name: str) -> bool:
        return name in self._files or any(f"{name}.".startswith(f"{top}.") for top in self.packages)

    def _module(self, name: str) -> ParsedModule | None:
        if name in self._files:
            return _parsed(name, self._files[name])
        package, _, last = name.rpartition(".")
        parent = self.module(package) if package else None
        stem = self.packages.get(name) or (parent.folder / last if parent and parent.folder else None)
        path = stem and source_at(stem)
        return _parsed(name, path) if path else None

    def origins(self, module: ParsedModule, use: Use, user: Statement | None = None) -> frozenset[Origin]:
        """Return everything that the name may refer to, and the imports on the way there."""
        if use.home or user is None:
            return self._final_origins(use.home or module.name, use.path)
        return frozenset(self._follow(module, use.path, user, set()))

    def _final_origins(self, home: str, path: tuple[str, ...]) -> frozenset[Origin]:
        if (home, path) not in self._origins:
            self._origins[home, path] = frozenset(self._enter(home, path, set()))
        return self._origins[home, path]

    def _enter(self, home: str, path: tuple[str, ...], seen: set[tuple[str, str]]) -> Iterator[Origin]:
        module = self.module(home)
        if module is None:
            yield ".".join((home, *path))
        elif path and (home, path[0]) not in seen:
            yield from self._follow(module, path, None, seen | {(home, path[0])})
            if module.folder and self.module(f"{home}.{path[0]}"):
                yield from self._enter(f"{home}.{path[0]}", path[1:], seen)

    def _follow(
        self, module: ParsedModule, path: tuple[str, ...], user: Statement | None, seen: set[tuple[str, str]]
    ) -> Iterator[Origin]:
        for binder in module.binders(path[0], user) if path else ():
            yield binder
            home, start = binder.source
            if home:
                yield from self._enter(home, path if start == (STAR,) else (*start, *path[1:]), seen)

    def add_with_needs(self, statements: Iterable[Statement], needed: set[Statement]) -> None:
        """Add the statements to `needed`, with all that their text shows them to need. Running shows the rest."""
        waiting = list(statements)
        while waiting:
            statement = waiting.pop()
            if statement in needed:
                continue
            needed.add(statement)
            parent = statement.parent
            # A kernel, helper or struct does not depend on a `with` around it.
            if parent and not (isinstance(parent.node, ast.With) and is_declaration(statement.node)):
                waiting.append(parent)
            elif parent and parent.parent:
                waiting.append(parent.parent)
            origins = (
                origin for use, user in _needs(statement) for origin in self.origins(statement.module, use, user)
            )
            waiting += (origin for origin in origins if isinstance(origin, Statement) and not origin.completes)

    def always_imported(self, name: str) -> set[str]:
        """Return the modules that importing this one loads, whichever way any condition goes."""
        found, waiting = set[str](), [name]
        while waiting:
            module = self.module(waiting.pop())
            if module and module.name not in found:
                found.add(module.name)
                waiting.append(module.name.rpartition(".")[0])
                for statement in module.body:
                    waiting += (statement.loads, ".".join((statement.source[0], *statement.source[1])))
        return found


def _needs(statement: Statement) -> Iterator[tuple[Use, Statement | None]]:
    """Yield each use that the statement depends on: with the statement if it happens at once, or None if later."""
    yield from ((use, statement) for use in statement.scope.uses)
    for function in statement.scope.functions:
        # Most of a class's methods are never called.
        if is_declaration(function) or not isinstance(statement.node, ast.ClassDef):
            yield from ((use, None) for use in uses_when_called(function, statement.module.package))
    if any(not use.path for use in (*statement.scope.uses, *statement.later_uses)):
        # `globals().get("NAME")` would miss a skipped name unnoticed, so each string counts as a name.
        texts = (node.value for node in ast.walk(statement.node) if isinstance(node, ast.Constant))
        yield from ((Use((text,), Access.READ), statement) for text in texts if isinstance(text, str))


def options_of(module: str) -> str:
    """Name the state that `wp.set_module_options` changes in a module."""
    return f"the options of {module}"


@dataclass
class Effects:
    """What code may do besides binding its names, by itself and through the functions that it calls."""

    # The uses that may change a value, each with the module in which its path starts.
    changes: set[tuple[str, Use]] = field(default_factory=set)
    reads_state: set[str] = field(default_factory=set)
    writes_state: set[str] = field(default_factory=set)
    # The modules whose code makes a kernel, and those whose names are used.
    makers: set[str] = field(default_factory=set)
    modules: set[str] = field(default_factory=set)
    overloads: bool = False
    # The definitions whose code may run, each with True if it is called, or False if it is only passed on.
    reached: set[tuple[Statement, bool]] = field(default_factory=set)

    def include(self, other: "Effects") -> None:
        self.changes |= other.changes
        self.reads_state |= other.reads_state
        self.writes_state |= other.writes_state
        self.makers |= other.makers
        self.modules |= other.modules
        self.overloads |= other.overloads


class EffectAnalysis:
    """Finds the `Effects` of running a statement, and of calling what a statement defines."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.of_running, self.of_calling = cache(self._of_running), cache(self._of_calling)
        self._inside = cache(self._directly_inside)

    def makes_kernels_of(self, statement: Statement, module: str) -> bool:
        effects = self.of_running(statement)
        if statement.completes and statement.module.name == module:
            return False
        if statement.module.name == module:
            # Check its text too, since the analysis cannot follow a `wp` that is the result of a call.
            return bool(effects.makers) or effects.overloads or is_kernel(statement.node)
        return module in effects.makers or (effects.overloads and module in effects.modules)

    def _of_running(self, statement: Statement) -> Effects:
        direct, node = self._direct(statement.module, statement.scope.uses, statement, True), statement.node
        plain = isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.decorator_list
        if statement.scope.functions and not plain and not is_declaration(node):
            direct.reached.add((statement, False))
        effects = self._transitive(direct)
        if effects.writes_state & set(map(options_of, (statement.module.name, *effects.modules))):
            # With `module=`, it may set the options of any module that it uses.
            effects.writes_state.update(map(options_of, (statement.module.name, *effects.modules)))
        return effects

    def _of_calling(self, definition: Statement) -> Effects:
        return self._transitive(Effects(reached={(definition, True)}))

    def _transitive(self, effects: Effects) -> Effects:
        """Add the effects of every definition that can be reached from these, directly or not."""
        waiting = list(effects.reached)
        while waiting:
            inner = self._inside(*waiting.pop())
            effects.include(inner)
            waiting += inner.reached - effects.reached
            effects.reached |= inner.reached
        return effects

    def _directly_inside(self, binder: Statement, called: bool) -> Effects:
        effects = self._direct(binder.module, binder.later_uses, None, called)
        if is_declaration(binder.node):
            return effects
        # Its value may be made of other functions: a base class, a wrapper, a table of them, a factory's product.
        parts = (use for use in binder.scope.uses if use.access in (Access.PASS, Access.PASS_ITEMS) or called)
        carried = self._direct(binder.module, (use._replace(access=Access.CALL) for use in parts), binder, called)
        effects.reached |= carried.reached
        if isinstance(binder.node, ast.Assign) and isinstance(binder.node.value, ast.Attribute):
            effects.makers |= carried.makers
        return effects

    def _direct(self, module: ParsedModule, uses: Iterable[Use], user: Statement | None, runs: bool) -> Effects:
        """Return the effects of these uses alone. Unless the code `runs` for sure, only its plain writes count."""
        effects = Effects()
        for use in uses:
            if use.access in WRITING or (
                runs and use.access is not Access.READ and not self._is_copied(module, use, user)
            ):
                effects.changes.add((use.home or module.name, Use(use.path, use.access)))
            for origin in self.program.origins(module, use, user):
                if isinstance(origin, str):
                    if runs:
                        _note_outside_use(effects, module.name, origin, use.access)
                    continue
                if runs:
                    effects.modules.add(origin.module.name)
                if not origin.loads and use.access in (Access.CALL, Access.PASS, Access.PASS_ITEMS):
                    effects.reached.add((origin, runs and use.access is Access.CALL))
        return effects

    def _is_copied(self, module: ParsedModule, use: Use, user: Statement | None) -> bool:
        callees = self.program.origins(module, use.callee, user) if use.callee else ()
        return any(isinstance(callee, str) and callee.startswith(_COPYING) for callee in callees)


def _note_outside_use(effects: Effects, module: str, name: str, access: Access) -> None:
    if name in ("warp.kernel", "warp.Kernel") and access is Access.CALL:
        effects.makers.add(module)
    elif name == "warp.overload":
        effects.overloads = True
    elif name in _OPTIONS:
        effects.writes_state.add(options_of(module))
    elif name.startswith(CONFIG) and (name == CONFIG or name.removeprefix(f"{CONFIG}.") in DEFAULTS):
        (effects.writes_state if access in WRITING else effects.reads_state).add(CONFIG)
    elif name.startswith(_GENERATORS) and access is Access.CALL and not name.endswith(_OWN_GENERATORS):
        effects.reads_state.add(name.rpartition(".")[0])
        effects.writes_state.add(name.rpartition(".")[0])
    elif state := _STATES.get(".".join(name.split(".")[:2])):
        (effects.writes_state if access in WRITING else effects.reads_state).add(state)
