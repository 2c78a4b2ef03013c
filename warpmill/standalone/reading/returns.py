"""Rewrite a helper that returns from its branches, so that it returns only at its end."""

import ast
import copy


def _has_return(node: ast.stmt) -> bool:
    return any(isinstance(part, ast.Return) for part in ast.walk(node))


def _assigning(block: list[ast.stmt], name: str) -> list[ast.stmt]:
    """Turn each `return` into an assignment. What follows a branch that returns moves into its other side."""
    for position, node in enumerate(block):
        if isinstance(node, ast.Return) and node.value:
            return [*block[:position], ast.copy_location(ast.Assign([ast.Name(name, ast.Store())], node.value), node)]
        if isinstance(node, ast.If) and _has_return(node):
            body, orelse = (_assigning([*side, *block[position + 1 :]], name) for side in (node.body, node.orelse))
            return [*block[:position], ast.copy_location(ast.If(node.test, body, orelse), node)]
    return block


def with_one_return(definition: ast.FunctionDef) -> ast.FunctionDef:
    """A `return` without a value, or in a loop, stays where it is."""
    *earlier, last = definition.body
    if not any(map(_has_return, earlier)) and (isinstance(last, ast.Return) or not _has_return(last)):
        return definition
    changed, name = copy.copy(definition), f"{definition.name.strip('_')}_result"
    changed.body = [*_assigning(definition.body, name), ast.Return(ast.Name(name, ast.Load()))]
    return changed
