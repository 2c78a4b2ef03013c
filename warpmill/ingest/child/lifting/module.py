"""Writing a live kernel as a self-contained module, with just the helpers, structs and constants that it needs.

This only reads the live objects, so it is safe in a user's own process.
"""

import builtins
import collections.abc
import enum
import inspect
import keyword
import math
import re
import typing
from collections.abc import Collection
from typing import Any

import warp as wp

from warpmill.compiler.child.warp_private.annotations import inline_option, is_struct
from warpmill.errors import UsageError
from warpmill.ingest.child.lifting.rewriting import NumericAttribute, Rewriter
from warpmill.ingest.child.lifting.settings import DEFAULTS, Settings, changed_settings, setting, spell_settings
from warpmill.ingest.child.lifting.spelling import (
    Space,
    UnliftableError,
    is_type,
    public_name,
    space_of,
    spell_type,
    spell_value,
)

_TYPING = {
    id(Any): ("typing", "Any"),
    id(typing.Literal): ("typing", "Literal"),
    id(typing.Tuple): ("typing", "Tuple"),  # noqa: UP006
    id(typing.Callable): ("typing", "Callable"),
    id(collections.abc.Callable): ("collections.abc", "Callable"),
}


def lift(kernel: Any, settings: Settings, used: Collection[Any] | None = None, launch_bounds: int | None = None) -> str:
    """Write the kernel's source. If `used` is given, keep only the helper overloads whose functions are in it."""
    module = _ModuleWriter(used)
    options = {key: kernel.module.options[key] for key in ("enable_backward",) if not kernel.module.options[key]}
    if not setting(kernel, "default_grid_stride"):
        options["grid_stride"] = False
    # `wp.Kernel` takes any option, and ignores those that the decorator does not have.
    options |= {key: value for key, value in kernel.options.items() if key in inspect.signature(wp.kernel).parameters}
    if launch_bounds:
        options["launch_bounds"] = launch_bounds
    name = module.reserve(kernel.key)
    if name != kernel.key:
        options["name"] = kernel.key
    text = module.definition(kernel, name, as_resolved=kernel.generic_parent is not None)
    if (max_unroll := kernel.module.options["max_unroll"]) != DEFAULTS["max_unroll"]:
        module.values.insert(0, f'wp.set_module_options({{"max_unroll": {max_unroll}}})')
    return module.source(f"@wp.kernel{_arguments(options)}\n{text}", settings)


def lift_unverified(kernel: object) -> str:
    """Lift a kernel that a user passed to `extract_ir`, without generating any code in their process."""
    if not isinstance(kernel, wp.Kernel):
        raise UsageError(f"expected a wp.Kernel or a module's text, not a {type(kernel).__name__}")
    concrete = list(kernel.overloads.values()) if kernel.is_generic else [kernel]
    if len(concrete) != 1:
        raise UsageError(f"{kernel.key} is generic with {len(concrete)} overloads; pass what wp.overload() returns")
    return lift(concrete[0], changed_settings(concrete[0]))


def _arguments(options: dict[str, Any]) -> str:
    return f"({', '.join(f'{key}={value!r}' for key, value in options.items())})" if options else ""


def _snippet(code: str | None) -> str:
    plain = code is not None and "\n" in code and '"""' not in code and not code.endswith(('"', "\\"))
    return f'r"""{code}"""' if plain else repr(code)


def _holds_a_helper(value: object) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(map(_holds_a_helper, value.values() if isinstance(value, dict) else value))
    return isinstance(value, wp.Function) and value.func is not None


def written_overloads(function: Any) -> list[Any]:
    """List a helper's overloads as its author wrote them: a generic one once, without Warp's instances of it."""
    known = (function, *function.user_overloads.values(), *function.user_templates.values())
    return list({overload.func: overload for overload in known if overload.generic_parent is None}.values())


class _ModuleWriter:
    """Collects the definitions that a kernel refers to, and gives each a name that is unique in the new module."""

    def __init__(self, used: Collection[Any] | None) -> None:
        self._used = used
        self._taken = {"wp", "enum", "math", *keyword.kwlist, *(name for _, name in _TYPING.values())}
        # The object is stored with its name to keep it alive, so that its id cannot be reused.
        self._names: dict[tuple[int, str], tuple[str, Any]] = {}
        self._imports = {"import warp as wp"}
        self._classes: dict[str, dict[str, float]] = {}
        self.values: list[str] = []
        # Lists, tuples and dicts that hold helpers, and so must be defined after them.
        self._tables: list[str] = []
        self._spaces: dict[Space, str] = {}
        self._aliases: dict[str, str] = {}
        # Each helper's key, the number that Warp gave it, and its text.
        self._functions: list[tuple[str, int, str]] = []

    def reserve(self, wanted: str) -> str:
        name = base = re.sub(r"\W", "_", wanted)
        for number in range(2, len(self._taken) + 3):
            if name not in self._taken:
                break
            name = f"{base}_{number}"
        self._taken.add(name)
        return name

    def definition(self, owner: Any, name: str, as_resolved: bool = False) -> str:
        rewriter = Rewriter(owner, self.refer)
        for operator, function in rewriter.operator_overloads().items():
            if self._needed(function) and self._name(function) != operator:
                self._aliases[operator] = self._name(function)
        return rewriter.text(name, owner.adj.arg_types, as_resolved)

    def _needed(self, function: Any) -> list[Any]:
        return [
            overload for overload in written_overloads(function) if self._used is None or overload.func in self._used
        ]

    def _name(self, value: Any) -> str:
        return self.refer(value, "")

    def refer(self, value: Any, hint: str) -> str:
        """Return an expression for the value, defining it first if need be. `hint` is the name that it had, if any."""
        if public := public_name(value):
            return public
        if id(value) in _TYPING:
            home, name = _TYPING[id(value)]
            self._imports.add(f"from {home} import {name}")
            return name
        if getattr(builtins, getattr(value, "__name__", ""), None) is value:
            return str(value.__name__) if value is not None else "None"
        if isinstance(value, NumericAttribute):
            return self._attribute(value, hint)
        if isinstance(value, enum.Enum):
            return self._member(value)
        if typing.get_origin(value) is tuple:
            return f"tuple[{', '.join(map(self._name, typing.get_args(value)))}]"
        if jet := space_of(value, self._spaces):
            return self._jet(*jet, hint)
        declared = isinstance(value, wp.Function) or is_struct(value)
        key = id(value), "" if declared or is_type(value) else hint
        if key in self._names:
            return self._names[key][0]
        if declared:
            self._names[key] = self.reserve(value.key), value
            (self._function if isinstance(value, wp.Function) else self._struct)(value, self._names[key][0])
            return self._names[key][0]
        text = spell_type(value, self._name) if is_type(value) else spell_value(value, self._name)
        if not hint and not isinstance(value, type):
            return text
        self._names[key] = self.reserve(hint or value.__name__), value
        constant = not is_type(value) and not isinstance(value, list | tuple | dict | str)
        lines = self._tables if _holds_a_helper(value) else self.values
        lines.append(f"{self._names[key][0]} = {f'wp.constant({text})' if constant else text}")
        return self._names[key][0]

    def _jet(self, space: Space, member: str, hint: str) -> str:
        if space not in self._spaces:
            self._spaces[space] = self.reserve((not member and hint) or "J")
            self.values.append(f"{self._spaces[space]} = {space.spelled(self._name)}")
        return f"{self._spaces[space]}.{member}" if member else self._spaces[space]

    def _member(self, member: enum.Enum) -> str:
        kind = type(member)
        if not isinstance(member.value, int) or not (member.name or "").isidentifier():
            return spell_value(member.value, self._name)
        self._imports.add("import enum")
        base = "(enum.IntFlag)" if issubclass(kind, enum.Flag) else "(enum.IntEnum)"
        return self._attribute(NumericAttribute(kind, member.name, int(member.value)), kind.__name__, base)

    def _attribute(self, number: NumericAttribute, holder_name: str, base: str = "") -> str:
        if number.holder is math:
            self._imports.add("import math")
            return f"math.{number.name}"
        key = id(number.holder), base
        if key not in self._names:
            self._names[key] = self.reserve(holder_name), number.holder
        name = self._names[key][0]
        self._classes.setdefault(f"class {name}{base}:", {})[number.name] = number.value
        return f"{name}.{number.name}"

    def _struct(self, struct: Any, name: str) -> None:
        fields = [f"\n    {label}: {self._name(field.type)}" for label, field in struct.vars.items()]
        self.values.append(f"\n\n@wp.struct\nclass {name}:{''.join(fields) or ' pass'}\n\n")

    def _function(self, function: Any, name: str) -> None:
        # A helper that only a dead `wp.static` branch names is never called, but must still be defined.
        for overload in self._needed(function) or written_overloads(function):
            options = {} if name == overload.key else {"name": overload.key}
            if (inline := inline_option(overload)) is not None:
                options["inline"] = inline
            decorator = f"@wp.func{_arguments(options)}"
            if overload.native_snippet is not None:
                snippets = [overload.native_snippet, overload.adj_native_snippet, overload.replay_snippet]
                while snippets[-1] is None:
                    snippets.pop()
                decorator = f"@wp.func_native({', '.join(map(_snippet, snippets))})"
            texts = [f"{decorator}\n{self.definition(overload, name)}"]
            for kind, custom in (("grad", overload.custom_grad_func), ("replay", overload.custom_replay_func)):
                if custom is not None:
                    text = self.definition(custom, self.reserve(custom.func.__name__))
                    texts.append(f"@wp.func_{kind}({name})\n{text}")
            number = re.search(r"\d+$", overload.native_func)
            if number is None:
                raise UnliftableError(f"its helper {name} was not declared with @wp.func")
            self._functions.append((overload.key, int(number[0]), "\n\n\n".join(texts)))

    def _class(self, head: str, members: dict[str, float]) -> str:
        names = sorted(members, key=members.__getitem__)
        return head + "".join(f"\n    {name} = {self._name(members[name])}" for name in names)

    def source(self, kernel: str, settings: Settings) -> str:
        def rank(function: tuple[str, int, str]) -> int:
            """Keep helpers of one name in their original order, since Warp numbers them in that order."""
            return sum(key == function[0] and number < function[1] for key, number, _ in self._functions)

        imports = "\n".join(sorted(self._imports, key=lambda line: ("warp" in line, line.startswith("from"), line)))
        classes = [self._class(head, members) for head, members in self._classes.items()]
        values = re.sub(r"\n{4,}", "\n\n\n", "\n".join(self.values)).strip()
        functions = [text for _, _, text in sorted(self._functions, key=rank)]
        aliases = "\n".join((*self._tables, *(f"{operator} = {name}" for operator, name in self._aliases.items())))
        head = "\n\n".join(filter(None, (imports, spell_settings(settings))))
        return "\n\n\n".join(filter(None, (head, *classes, values, *functions, aliases, kernel))) + "\n"
