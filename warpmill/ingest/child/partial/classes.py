"""What is sure of a class that cannot be made, as one whose base is missing: its kernels, helpers and structs."""

import ast
import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from warpmill.ingest.child.partial.execution import GIVEN, execute
from warpmill.ingest.child.partial.modules import Namespace, Unknown
from warpmill.ingest.child.partial.uses import Scope, is_declaration

# Runs a statement's code, and says why its names are unknown if it fails.
Attempt = Callable[[ast.stmt, Callable[[], object]], Unknown | None]


def is_plain(node: ast.ClassDef) -> bool:
    """A base or a decorator may give an attribute another value than the body does, as `Enum` does."""
    return not (node.bases or node.keywords or node.decorator_list)


class ClassBody(dict[str, Any]):
    """It is also the metaclass, so that members which are run one by one share it."""

    def __init__(self, namespace: Namespace, node: ast.ClassDef, attempt: Attempt, constants: bool = False) -> None:
        self._tracker, self._name, self._unknowns = namespace.tracker, node.name, dict[str, Unknown]()
        self._module = namespace.parsed.name
        # Why the class itself is not there.
        self.unknown = Unknown()
        given = ast.copy_location(ast.Name(GIVEN, ast.Load()), node)
        for member in node.body:
            alone = copy.copy(node)
            alone.body, alone.keywords = [member], [ast.copy_location(ast.keyword("metaclass", given), node)]
            if unknown := attempt(member, partial(execute, namespace, alone, {GIVEN: self})):
                for name in Scope("", [member]).binds:
                    self._unknowns[name] = unknown
                    self.pop(name, None)
        declared = Scope("", filter(is_declaration, node.body)).binds & self.keys()
        if constants:
            # Not a list, which a member that failed may have been about to change.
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

    def __prepare__(self, *_: object) -> "ClassBody":
        return self

    def __call__(self, *_: object) -> None:
        pass
