"""The places where Warp's code generator runs a function's text as Python, or takes text from it into the C++."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from warp._src import codegen, context, types

Namespace = dict[str, Any]

# What `len` means inside `wp.static`.
STATIC_LEN = types.type_length
# What `wp.grad` returns.
GRADIENT_FUNCTION = context.GradWrapper
# Warp copies a struct's class attributes over these.
STRUCT_ATTRIBUTES = frozenset(dir(codegen.Struct("Empty", type("Empty", (), {}), None)))


def is_annotation(value: object) -> bool:
    """Tell whether the value describes an array, a tile, a tuple or a reference, and holds no memory."""
    if types.is_array(value):
        return getattr(value, "device", None) is None
    return isinstance(value, types.tile | types.tile_stack | types.tuple_t | types.Reference)


def struct_fields(value: object) -> list[str] | None:
    """List the fields of an instance of a struct, or return None for any other value."""
    return list(type(value)._cls.vars) if isinstance(value, codegen.StructInstance) else None


@contextmanager
def screened_reading(
    applies: Callable[[Namespace], bool], evaluate: Callable[[str, Namespace], Any], screen: Callable[[Any], Any]
) -> Iterator[None]:
    """Stand between Warp and the functions whose globals `applies` accepts.

    `evaluate` runs their `wp.static` expressions. `screen` may replace each of their literals, and each value that
    Warp finds under one of their names or attributes. Their asserts are not quoted in the C++.
    """
    visitors, resolve = codegen.Adjoint.node_visitors, codegen.Adjoint.resolve_static_expression

    def static_eval(text: str, namespace: Namespace) -> Any:
        return (evaluate if applies(namespace) else eval)(text, namespace)

    def screened(adjoint: Any, value: Any) -> Any:
        return screen(value) if applies(adjoint.func.__globals__) and not isinstance(value, codegen.Var) else value

    def resolve_names(adjoint: Any, node: ast.expr, eval_types: bool = True) -> tuple[Any, list[str]]:
        value, path = resolve(adjoint, node, eval_types)
        return screened(adjoint, value), path

    def emit_attribute(adjoint: Any, node: ast.Attribute) -> Any:
        return screened(adjoint, visitors[ast.Attribute](adjoint, node))

    def emit_constant(adjoint: Any, node: ast.Constant) -> Any:
        return visitors[ast.Constant](adjoint, ast.Constant(screened(adjoint, node.value)))

    def emit_assert(adjoint: Any, node: ast.Assert) -> None:
        # Assertions are compiled out anyway, but their conditions are not.
        adjoint.eval(node.test)

    replaced = {ast.Attribute: emit_attribute, ast.Constant: emit_constant, ast.Assert: emit_assert}
    with (
        patch.object(codegen, "eval", static_eval, create=True),
        patch.multiple(codegen.Adjoint, node_visitors=visitors | replaced, resolve_static_expression=resolve_names),
    ):
        yield
