"""Running an answer's module under the guard, and having Warp generate its IR."""

import ast
import importlib.util
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child.codegen import generate
from warpmill.compiler.child.warp_private.reading import Namespace, screened_reading, struct_fields
from warpmill.compiler.protocol import Fault, Generated
from warpmill.scoring.child.guard.declarations import check_setting
from warpmill.scoring.child.guard.refusal import GUARD, STATIC_FILE, Withheld, refuse
from warpmill.scoring.child.guard.rewriting import Rewriter
from warpmill.scoring.child.guard.values import MODULES, may_call, may_inherit, offered, offered_to_warp
from warpmill.scoring.protocol import Translate


def generate_guarded(step: Translate, folder: Path) -> Generated | Fault:
    """Return the IR of the answer's kernel, or why the guard or Warp refused it."""

    def execute(source: str, path: Path, namespace: Namespace) -> None:
        namespace[GUARD] = Guard(namespace, step.allows_native)
        exec(compile(Rewriter().visit(ast.parse(source, path)), path, "exec", dont_inherit=True), namespace)

    with screened_reading(lambda namespace: GUARD in namespace, _evaluate_static, offered_to_warp):
        return generate(step.source, step.toolset.target, step.toolset.arch, folder, execute)


def _evaluate_static(text: str, namespace: Namespace) -> Any:
    """Evaluate the very text that Warp cut out of a `wp.static(...)`, which can differ from what Python parsed."""
    tree = Rewriter().visit(ast.parse(text.strip(), STATIC_FILE, "eval"))
    return eval(compile(tree, STATIC_FILE, "eval", dont_inherit=True), namespace)


def _name_of(value: Any) -> str:
    if isinstance(value, Withheld):
        return value.name
    return str(value.key if isinstance(value, wp.Function) else getattr(value, "__name__", type(value).__name__))


class Guard:
    """The checks that an answer's rewritten code calls. Each returns what the code may go on with."""

    read, refuse = staticmethod(offered), staticmethod(refuse)

    def __init__(self, namespace: Namespace, allows_native: bool) -> None:
        self._namespace, self.allows_native = namespace, allows_native

    def attribute(self, owner: Any, name: str) -> Any:
        path = f"{_name_of(owner)}.{name}"
        return Withheld(path) if isinstance(owner, Withheld) else offered(getattr(owner, name), path)

    def callee(self, function: Any) -> Any:
        if not may_call(function):
            refuse(f"calls `{_name_of(function)}`")
        return function

    def base(self, class_: Any) -> Any:
        if not may_inherit(class_):
            refuse(f"inherits from `{_name_of(class_)}`")
        return class_

    def owner(self, owner: Any, name: str) -> Any:
        """Check an assignment to an attribute."""
        if owner is wp.config:
            check_setting(name)
        elif name not in (struct_fields(owner) or ()) and not _is_component(owner, name):
            refuse(f"assigns to `{_name_of(owner)}.{name}`")
        return owner

    def container(self, container: Any) -> Any:
        """Check an assignment to an item."""
        if not wp.types.is_composite(container):
            refuse(f"assigns to an item of `{_name_of(container)}`")
        return container

    def module(self, name: str) -> Any:
        """Stand in for an import. Nothing is ever loaded for an answer."""
        return MODULES.get(name) or Withheld(name)

    def member(self, module: str, name: str) -> Any:
        owner, path = self.module(module), f"{module}.{name}"
        if hasattr(owner, "__path__") and not hasattr(owner, name) and importlib.util.find_spec(path):
            return Withheld(path)
        return self.attribute(owner, name)

    def import_all(self, module: str) -> None:
        members = vars(MODULES[module]) if module in MODULES else {}
        self._namespace |= {name: offered(value, name) for name, value in members.items() if not name.startswith("_")}


def _is_component(owner: Any, name: str) -> bool:
    return bool(wp.types.is_composite(owner)) and name in ("x", "y", "z", "w", "p", "q")
