"""The kernels, helpers and structs in the body of a class that is not made, such as one whose base is missing."""

import ast
import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from warpmill.compiler.child.lifting.partial.execution import GIVEN, execute
from warpmill.compiler.child.lifting.partial.namespace import Gap, Namespace
from warpmill.compiler.child.lifting.partial.uses import Scope, is_declaration

# Runs a statement's code, and gives the gap that it leaves if it fails.
Attempt = Callable[[ast.stmt, Callable[[], object]], Gap | None]


class ClassBody(dict[str, Any]):
    """It is also the metaclass, so that members which are run one by one share it."""

    def __init__(self, namespace: Namespace, node: ast.ClassDef, attempt: Attempt) -> None:
        self._watch, self._name, self._gaps = namespace.watch, node.name, dict[str, Gap]()
        # Why the class itself is not there.
        self.gap = Gap()
        given = ast.copy_location(ast.Name(GIVEN, ast.Load()), node)
        for member in node.body:
            alone = copy.copy(node)
            alone.body, alone.keywords = [member], [ast.copy_location(ast.keyword("metaclass", given), node)]
            if gap := attempt(member, partial(execute, namespace, alone, {GIVEN: self})):
                for name in Scope("", [member]).binds:
                    self._gaps[name] = gap
                    self.pop(name, None)
        # No other attribute, since a base or a decorator might have given that another value.
        declared = Scope("", filter(is_declaration, node.body)).binds & self.keys()
        self.stand_in = self._stand_in({name: getattr(self[name], "__func__", self[name]) for name in declared})

    def _stand_in(self, members: dict[str, Any]) -> object:
        def refuse(*_: object, **__: object) -> NoReturn:
            self._watch.stop(self.gap, self._name)

        def attribute(_: object, name: str) -> NoReturn:
            if name.startswith(("__", "_wp_")):
                raise AttributeError(name)
            self._watch.stop(self._gaps.get(name, self.gap), f"{self._name}.{name}")

        methods = dict.fromkeys(("__call__", "__mro_entries__", "__setattr__", "__iter__", "__bool__"), refuse)
        stand_in = type(self._name, (), {**methods, "__getattr__": attribute})()
        vars(stand_in).update(members)
        return stand_in

    def __missing__(self, name: str) -> NoReturn:
        if name in self._gaps:
            self._watch.stop(self._gaps[name], name)
        raise KeyError(name)

    def __prepare__(self, *_: object) -> "ClassBody":
        return self

    def __call__(self, *_: object) -> None:
        pass
