"""Read from a kernel's text which expressions may have side effects, and which statements serve only its asserts."""

import ast
from functools import lru_cache

from warpmill.reference.language.meanings import Helper, Pattern, last_name
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Tensor

# The builtins that take a random state as their first argument, and advance it.
_DRAWS = ("randf", "randi", "randu", "randn", "poisson", "sample_")
_WRITERS = (*_DRAWS, "atomic_", "tile_", "volume_store", "transform_set_", "svd", "eig", "qr")


def draws_from_state(builtin: str) -> bool:
    return builtin.startswith(_DRAWS)


def _helpers_named(module: Module, node: ast.AST) -> tuple[ast.FunctionDef, ...]:
    """Return the helpers that a name stands for."""
    if isinstance(node, ast.Name) and module.defines(node.id) and node.id in _function_names(module):
        meaning = module.meaning_of_name(node.id)
        return meaning.overloads if isinstance(meaning, Helper) else ()
    return ()


@lru_cache(maxsize=4)
def _function_names(module: Module) -> frozenset[str]:
    return frozenset(node.name for node in module.tree.body if isinstance(node, ast.FunctionDef))


def _writes(module: Module, node: ast.AST) -> bool:
    match node:
        case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            return True
        case ast.arg(annotation=ast.Subscript() as annotation):
            meaning = module.meaning(annotation)
            return isinstance(meaning, Pattern) and meaning.kind == "ref"
        case ast.Call(func=ast.Name(id=name)) if name not in _function_names(module):
            # A type or one of Python's builtins, unless it is a variable or a parameter that holds a helper.
            return not module.defines(name) and name not in (
                "float",
                "int",
                "bool",
                "len",
                "abs",
                "min",
                "max",
                "range",
            )
        case ast.Call(func=ast.Attribute(attr=name)):
            return name.startswith(_WRITERS) or name.endswith("_next")
        case ast.Call(func=ast.Call() | ast.Subscript()):
            return last_name(node.func) != "type"
    return False


def _takes_only_values(module: Module, node: ast.AST) -> bool:
    """Tell whether this is a helper that gets only copies, so that its caller cannot see what it changes."""
    if not isinstance(node, ast.FunctionDef):
        return False
    return all(arg.annotation and isinstance(module.meaning(arg.annotation), Tensor) for arg in node.args.args)


def has_effects(module: Module, root: ast.AST) -> bool:
    """Tell whether evaluating an expression may change an array or a variable. In doubt, the answer is yes."""
    known = module.known_effects
    if root not in known:
        known[root] = False
        known[root] = not _takes_only_values(module, root) and any(
            _writes(module, node) or any(has_effects(module, helper) for helper in _helpers_named(module, node))
            for node in ast.walk(root)
        )
    return known[root]


@lru_cache(maxsize=4)
def assert_statements(module: Module) -> frozenset[ast.stmt]:
    """Return the asserts, what follows an `assert False`, and the statements of helpers that only asserts call."""
    if not any(isinstance(statement, ast.Assert) for statement in module.statements):
        return frozenset()
    needed, waiting = set[ast.AST](), list[ast.AST]([module.kernel])
    while waiting:
        node = waiting.pop()
        if node in needed or isinstance(node, ast.Assert):
            continue
        needed.add(node)
        waiting += _helpers_named(module, node)
        for _, value in ast.iter_fields(node):
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.Assert) and isinstance(child.test, ast.Constant) and not child.test.value:
                    break
                if isinstance(child, ast.AST):
                    waiting.append(child)
    return frozenset(statement for statement in module.statements if statement not in needed)
