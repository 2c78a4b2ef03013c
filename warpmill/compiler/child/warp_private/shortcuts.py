"""Patches that speed up Warp's code generator without changing its output. Tests compare with unmodified Warp."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from warp._src import codegen, context, types

from warpmill.compiler.child.warp_private.annotations import array_kind
from warpmill.compiler.child.warp_private.differences import VERSION
from warpmill.compiler.child.warp_private.modules import replaced

# The versions on which tests/compiler/test_shortcuts.py has shown the same IR with these patches as without.
PROVEN_VERSIONS = ("1.17.0", "1.18.0", "1.19.0", "1.20.0", "1.20.1")


@cache
def _class_key(class_: Any) -> Any:
    if class_ in types.scalar_and_bool_types:
        return class_
    generic = getattr(class_, "_wp_generic_type_str_", None)
    return generic and (generic, class_._shape_, class_._wp_scalar_type_)


def _key(type_: Any) -> Any:
    """Return a cache key for the type of a number, a vector or an array of them, and None for any other type."""
    if type(type_) is types.Reference:
        type_ = type_.value_type
    if isinstance(type_, type):
        return _class_key(type_)
    cell = _key(type_.dtype) if array_kind(type_) == "array" else None
    return cell and (type(type_), type_.ndim, cell)


def _call_key(function: Any, arg_types: Sequence[Any], outputs: int | None) -> tuple[Any, ...] | None:
    if not function.is_builtin() or None in (keys := tuple(map(_key, arg_types))):
        return None
    return function, len(getattr(function, "overloads", ())), outputs, keys


def _cache_overloads() -> None:
    resolve, overloads = codegen.Adjoint.resolve_func, dict[Any, Any]()

    def resolve_func(adjoint: Any, function: Any, args: Any, keywords: Any, outputs: Any) -> Any:
        if keywords or not (key := _call_key(function, args, outputs)):
            return resolve(adjoint, function, args, keywords, outputs)
        if key not in overloads:
            overloads[key] = resolve(adjoint, function, args, keywords, outputs)
        return overloads[key]

    codegen.Adjoint.resolve_func = resolve_func


def _cache_bindings() -> None:
    """Cache how a call's arguments bind to an overload's parameters, for calls that bind them one for one."""
    resolve, bindings = codegen.Adjoint.resolve_call, dict[Any, Any]()

    def resolve_call(
        adjoint: Any, function: Any, args: Any, keywords: Any, type_args: Any = None, outputs: Any = None, **nodes: Any
    ) -> Any:
        arg_types = [arg.type if type(arg) is codegen.Var else None for arg in args]
        key = None if keywords or type_args else _call_key(function, arg_types, outputs)
        if key in bindings:
            overload, names = bindings[key]
            bound_nodes = dict(zip(names, nodes.get("arg_nodes") or (), strict=False))
            return overload, dict(zip(names, args, strict=True)), bound_nodes
        overload, bound, _ = resolved = resolve(adjoint, function, args, keywords, type_args, outputs, **nodes)
        if key and list(map(id, bound.values())) == list(map(id, args)):
            bindings[key] = overload, tuple(bound)
        return resolved

    codegen.Adjoint.resolve_call = resolve_call


def _cache_spellings() -> None:
    spell = codegen.Var.type_to_ctype
    spell_class = cache(spell)

    def type_to_ctype(type_: Any, value_type: bool = False) -> Any:
        return spell_class(type_) if isinstance(type_, type) else spell(type_, value_type)

    codegen.Var.type_to_ctype = staticmethod(type_to_ctype)


def _try_usual_arguments_first() -> None:
    """Test for plain variables first. Warp first tests for a sequence, which is slow and seldom true."""
    strip, type_of, var = codegen.strip_reference, codegen.get_arg_type, codegen.Var

    def strip_reference(arg: Any) -> Any:
        return arg if type(arg) is var or isinstance(arg, type) else strip(arg)

    def get_arg_type(arg: Any) -> Any:
        return arg.type if type(arg) is var and type(arg.type) is type else type_of(arg)

    codegen.strip_reference, codegen.get_arg_type = strip_reference, get_arg_type


def _skip_search_for_returns() -> None:
    search = context.ModuleBuilder._kernel_has_value_return
    context.ModuleBuilder._kernel_has_value_return = staticmethod(
        lambda kernel: "return" in kernel.adj.source and search(kernel)
    )


@contextmanager
def inferring_once() -> Iterator[None]:
    """Have Warp infer one module's types only once, though it writes the module's code for several targets."""
    builder_class, builders = context.ModuleBuilder, list[Any]()

    def builder_for(module: Any, options: Any, hasher: Any = None, **more: Any) -> Any:
        if hasher is None:
            # Warp only evaluates `wp.static` expressions with this one.
            return builder_class(module, options, **more)
        if not builders:
            builders.append(builder_class(module, options, hasher, **more))
        builders[0].options = options
        return builders[0]

    with replaced(context, "ModuleBuilder", builder_for):
        yield


def is_proven() -> bool:
    return VERSION in PROVEN_VERSIONS


def take_shortcuts() -> None:
    """Patch Warp, if it is a version that the patches are proven on."""
    if not is_proven():
        return
    _cache_overloads()
    _cache_bindings()
    _cache_spellings()
    _try_usual_arguments_first()
    _skip_search_for_returns()
