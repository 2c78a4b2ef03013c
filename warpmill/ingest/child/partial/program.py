"""Following names through a package's files, without running any of them."""

import ast
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path

from warpmill.ingest.child.partial.search_path import source_at
from warpmill.ingest.child.partial.statements import STAR, ParsedModule, Statement
from warpmill.ingest.child.partial.uses import Access, Use, is_declaration, uses_when_called

# A statement that binds the name, or the full name of something outside the program, such as `warp.kernel`.
Origin = Statement | str
# A package's files share most of what they import.
_parsed = cache(ParsedModule)


class Program:
    def __init__(self, packages: Mapping[str, Path], files: Mapping[str, Path]) -> None:
        """`files` has the modules whose names do not tell their paths."""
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
        """All that the name may stand for, and the imports on the way there."""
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
            origins = (
                origin for use, user in _needs(statement) for origin in self.origins(statement.module, use, user)
            )
            waiting += (origin for origin in origins if isinstance(origin, Statement) and not origin.completes)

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
        # Nothing would notice `globals().get("NAME")` missing a name that was skipped.
        texts = (node.value for node in ast.walk(statement.node) if isinstance(node, ast.Constant))
        yield from ((Use((text,), Access.READ), statement) for text in texts if isinstance(text, str))
