"""Following names through a package's files, without running any of them."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from warpmill.compiler.child.lifting.partial.outline import STAR, Outline, Statement
from warpmill.compiler.child.lifting.partial.places import source_at
from warpmill.compiler.child.lifting.partial.uses import How, Use, is_declaration, uses_when_called

# A statement that binds the name, or the full name of something outside the program, such as `warp.kernel`.
Meaning = Statement | str
# A package's files share most of what they import.
_outline = cache(Outline)


class Program:
    def __init__(self, packages: Mapping[str, Path], files: Mapping[str, Path]) -> None:
        """`files` has the modules whose names do not tell their paths."""
        self.packages, self._files = packages, files
        self.module = cache(self._module)
        self._meanings: dict[tuple[str, tuple[str, ...]], frozenset[Meaning]] = {}

    def owns(self, name: str) -> bool:
        return name in self._files or any(f"{name}.".startswith(f"{top}.") for top in self.packages)

    def _module(self, name: str) -> Outline | None:
        if name in self._files:
            return _outline(name, self._files[name])
        package, _, last = name.rpartition(".")
        parent = self.module(package) if package else None
        stem = self.packages.get(name) or (parent.folder / last if parent and parent.folder else None)
        path = stem and source_at(stem)
        return _outline(name, path) if path else None

    def meanings(self, module: Outline, use: Use, user: Statement | None = None) -> frozenset[Meaning]:
        """All that the name may stand for, and the imports on the way there."""
        if use.home or user is None:
            return self._lasting_meanings(use.home or module.name, use.path)
        return frozenset(self._follow(module, use.path, user, set()))

    def _lasting_meanings(self, home: str, path: tuple[str, ...]) -> frozenset[Meaning]:
        if (home, path) not in self._meanings:
            self._meanings[home, path] = frozenset(self._enter(home, path, set()))
        return self._meanings[home, path]

    def _enter(self, home: str, path: tuple[str, ...], seen: set[tuple[str, str]]) -> Iterator[Meaning]:
        module = self.module(home)
        if module is None:
            yield ".".join((home, *path))
        elif path and (home, path[0]) not in seen:
            yield from self._follow(module, path, None, seen | {(home, path[0])})
            if module.folder and self.module(f"{home}.{path[0]}"):
                yield from self._enter(f"{home}.{path[0]}", path[1:], seen)

    def _follow(
        self, module: Outline, path: tuple[str, ...], user: Statement | None, seen: set[tuple[str, str]]
    ) -> Iterator[Meaning]:
        for binder in module.binders(path[0], user) if path else ():
            yield binder
            home, start = binder.source
            if home:
                yield from self._enter(home, path if start == (STAR,) else (*start, *path[1:]), seen)

    def add_with_needs(self, statements: Iterable[Statement], needed: set[Statement]) -> None:
        """What the text shows them to need. Running them shows the rest, at the cost of running them again."""
        waiting = list(statements)
        while waiting:
            statement = waiting.pop()
            if statement in needed:
                continue
            needed.add(statement)
            parent = statement.parent
            # A declaration is the same whatever context it stands in.
            if parent and not (isinstance(parent.node, ast.With) and is_declaration(statement.node)):
                waiting.append(parent)
            elif parent and parent.parent:
                waiting.append(parent.parent)
            meanings = (
                meaning for use, user in _needs(statement) for meaning in self.meanings(statement.module, use, user)
            )
            waiting += (meaning for meaning in meanings if isinstance(meaning, Statement) and not meaning.completes)

    def always_imported(self, name: str) -> set[str]:
        """With that module, whichever way any condition goes."""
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
    yield from ((use, statement) for use in statement.scope.uses)
    for function in statement.scope.functions:
        # Most of a class's methods are never called.
        if is_declaration(function) or not isinstance(statement.node, ast.ClassDef):
            yield from ((use, None) for use in uses_when_called(function, statement.module.package))
    if any(not use.path for use in (*statement.scope.uses, *statement.later_uses)):
        # Nothing would notice `globals().get("NAME")` missing a name that was left out.
        texts = (node.value for node in ast.walk(statement.node) if isinstance(node, ast.Constant))
        yield from ((Use((text,), How.READ), statement) for text in texts if isinstance(text, str))
