"""The precision edit: widen all of a module's floats, or store one array in another width."""

import ast
import re

from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.analysis.inference import FLOAT_CONSTANTS, Scope
from warpmill.derive.analysis.types import ANY_PRECISION, IDENTITIES, NAMED, NAMES, Array, Form, Numeric
from warpmill.derive.edits.naming import spelling
from warpmill.derive.syntax.code import Code, Patch, code_of, dotted, is_literal
from warpmill.derive.syntax.comments import dropping
from warpmill.derive.syntax.program import Kind, Program, definition
from warpmill.derive.syntax.writing import flat, substitution, with_long_lines_broken
from warpmill.records.rng import Rng

_DOUBLE = "wp.float64"
# More conversions than these would bury the arithmetic.
_MOST_LITERALS, _MOST_CONVERSIONS = 16, 4
_STORAGE = {"float32": ("float64", "float16"), "float64": ("float32",), "int32": ("int64",)}
# Builtins that do not care about precision, and words by which a comment talks about it.
_INDIFFERENT = re.compile(r"tid|static|constant|len|identity|atomic_(add|sub|min|max|and|or|xor)|types\.\w+|array\w*")
_OF_PRECISION = re.compile(
    r"\b(b?float\d*s?|fp?(16|32|64)|u?int(32|64)|\d+-bit|precision|double|single|half|ulps?|bytes?|dtype"
    r"|round-?off|rounding|(vec|mat|quat|transform)\w*(\d|f)|wp\.\w+)\b",
    re.IGNORECASE,
)


def _without_precision_comments(text: str) -> str:
    code = code_of(text)
    is_function = isinstance(code.node, ast.FunctionDef)
    return code.patched(dropping(code, _OF_PRECISION.search)) if is_function else text


def _widening(code: Code, scope: Scope) -> list[Patch] | None:
    """Widen one definition to float64. Return None if it needs single precision, or already has other floats."""
    patches = []
    for node in code.find(ast.expr, code.node):
        parent, named = code.parents[node], NAMED.get(dotted(node))
        if named and named.is_float:
            if named.scalar != "float32" or any(isinstance(getattr(a, "value", 0), str) for a in _args(parent)):
                return None
            # Warp makes a spatial vector of two halves only under this name.
            if named.shape == (6,) and len(_args(parent)) == 2:
                return None
            patches.append(code.replacing(node, NAMES[named.of("float64")]))
        elif isinstance(node, ast.Call) and (name := scope.builtin(node.func)) and dotted(node.func) not in NAMED:
            is_known = name in ANY_PRECISION or _INDIFFERENT.fullmatch(name) or name.startswith(("kernel", "func"))
            if not is_known or name == "func_native":
                return None
            if name in IDENTITIES and not node.keywords:
                patches.append(Patch(code.end(node) - 1, code.end(node) - 1, f"dtype={_DOUBLE}"))
        elif isinstance(getattr(node, "value", None), float) or dotted(node) in FLOAT_CONSTANTS:
            literal = parent if isinstance(parent, ast.UnaryOp) else node
            user = code.parents[literal]
            made = scope.type_named(user.func) if isinstance(user, ast.Call) else None
            # A constructor converts literals by itself.
            if not (isinstance(made, Numeric) and (made.form is Form.SCALAR or all(map(is_literal, _args(user))))):
                patches.append(substitution(code, literal, f"{_DOUBLE}({flat(code, literal)})"))
    return patches


def _args(node: ast.AST) -> list[ast.expr]:
    return node.args if isinstance(node, ast.Call) else []


def _widened(program: Program) -> Program | None:
    scope, changed, literals = kernel_of(program).scope, [], 0
    for each in program.definitions:
        patches = [] if each.kind in (Kind.IMPORT, Kind.SETTING) else _widening(each.code, scope)
        if patches is None:
            return None
        literals += sum(patch.text.startswith(f"{_DOUBLE}(") for patch in patches)
        if literals > _MOST_LITERALS:
            return None
        text = _without_precision_comments(each.code.patched(patches)) if patches else each.text
        if patches and each.kind is Kind.HELPER:
            text = with_long_lines_broken(code_of(text), each.code.lines)
        changed.append(definition(text))
    widened = Program(others=tuple(changed[:-1]), kernel=changed[-1])
    return None if widened.kernel == program.kernel else widened


def _converted(kernel: Function, value: ast.expr, type_name: str) -> list[Patch]:
    """Convert a value to a type. A cast or a constructor of literals is changed, rather than wrapped in another."""
    code = kernel.code
    if isinstance(value, ast.Call) and isinstance(made := kernel.scope.type_named(value.func), Numeric):
        if made.form is Form.SCALAR and made.is_float and value.args and kernel.types.of(value.args[0]) != made:
            return [code.replacing(value.func, type_name)]
        if all(map(is_literal, value.args)):
            return [code.replacing(value.func, type_name)]
    return [Patch(code.start(value), code.start(value), f"{type_name}("), Patch(code.end(value), code.end(value), ")")]


def _converting(kernel: Function, use: ast.Name, cell: Numeric, stored: Numeric) -> list[Patch] | None:
    """Convert at one use of an array whose elements change type. Return None if that cannot be done in place."""
    code = kernel.code
    parent, computed = code.parents[use], spelling(kernel, cell) or NAMES[cell]
    user, can_be_atomic = code.parents[parent], stored.scalar != "float16"
    match parent, user:
        case (ast.Attribute(attr="shape"), _) | (ast.If(), _):
            return []
        case ast.Call(args=[array, *_, value]), ast.Expr() if array is use and can_be_atomic:
            is_atomic = dotted(parent.func) in ("wp.atomic_add", "wp.atomic_sub")
            return _converted(kernel, value, NAMES[stored]) if is_atomic else None
        case ast.Subscript() as access, _ if kernel.types.of(access) == cell:
            if isinstance(access.ctx, ast.Store):
                is_plain = isinstance(user, ast.Assign) or (isinstance(user, ast.AugAssign) and can_be_atomic)
                return _converted(kernel, user.value, NAMES[stored]) if is_plain else None  # type: ignore[attr-defined]
            if getattr(user, "value", None) is access and isinstance(user, ast.Subscript | ast.Attribute):
                return None
            made = kernel.scope.type_named(user.func) if isinstance(user, ast.Call) else None
            if isinstance(made, Numeric) and made.form is Form.SCALAR:
                return None if made == stored else []
            return _converted(kernel, access, computed)
    return None


def _with_other_storage(program: Program, rng: Rng) -> Program | None:
    """Store one array in another width, and convert wherever it is read or written."""
    kernel = kernel_of(program)
    code = kernel.code
    for arg in rng.shuffled(kernel.node.args.args):
        array = kernel.types.variables[arg.arg]
        if not (isinstance(array, Array) and isinstance(cell := array.cell, Numeric) and cell.scalar in _STORAGE):
            continue
        stored = cell.of(rng.pick(_STORAGE[cell.scalar]))
        uses = [name for name in code.find(ast.Name, *kernel.node.body) if name.id == arg.arg]
        declared = [node for node in code.find(ast.expr, arg) if kernel.scope.type_named(node) == cell]
        # A spatial vector's constructor does not convert.
        converts = cell.form is Form.SCALAR or (cell.form is Form.VECTOR and cell.shape <= (4,))
        if not converts or stored not in NAMES or len(uses) > _MOST_CONVERSIONS:
            continue
        changes = [_converting(kernel, use, cell, stored) for use in uses]
        if declared and None not in changes and any(changes):
            patches = [code.replacing(declared[0], NAMES[stored]), *(patch for each in changes for patch in each or ())]
            return program.with_kernel(_without_precision_comments(code.patched(patches)))
    return None


def change_precision(program: Program, rng: Rng) -> Program | None:
    return (_widened(program) if rng.chance(0.5) else None) or _with_other_storage(program, rng)
