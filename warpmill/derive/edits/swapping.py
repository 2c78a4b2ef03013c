"""The swap edit: replace an operator or a builtin with another of the same types."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from warpmill.derive.analysis.flow import fragility, reached_by
from warpmill.derive.analysis.function import Function, kernel_of
from warpmill.derive.analysis.types import Form, Numeric, operator_result
from warpmill.derive.syntax.code import Patch, code_of, dotted, is_literal, root_name, without_comments
from warpmill.derive.syntax.comments import declaring, dropping_about, parameters
from warpmill.derive.syntax.program import Program
from warpmill.derive.syntax.writing import SYMBOLS, binary, flat, substitution
from warpmill.records.operators import OPERATOR_NAMES
from warpmill.records.rng import Rng

_FLOAT_OPERATORS: dict[type, tuple[type[ast.operator], ...]] = {
    ast.Add: (ast.Sub, ast.Mult),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Add, ast.Sub, ast.Div),
    ast.Div: (ast.Mult,),
}
# None of these replacements overflows unless the original came close to it.
_INTEGER_OPERATORS: dict[type, tuple[type[ast.operator], ...]] = {
    ast.Add: (ast.Sub,),
    ast.Sub: (ast.Add,),
    ast.Mult: (ast.Add,),
    ast.BitOr: (ast.BitXor, ast.BitAnd),
    ast.BitAnd: (ast.BitOr, ast.BitXor),
    ast.BitXor: (ast.BitOr,),
}
# In each group, any builtin may replace any other.
_MUTUAL = (
    "min max, sin cos tanh atan, floor ceil round trunc, length length_sq, quat_rotate quat_rotate_inv, "
    "transform_point transform_vector, spatial_top spatial_bottom, spatial_cross spatial_cross_dual, add sub, "
    "atomic_add atomic_sub, atomic_min atomic_max, atomic_or atomic_and, matrix_from_cols matrix_from_rows"
)
# A builtin that is defined everywhere may replace one that is not, but not the other way.
_BUILTINS = {name: [n for n in group.split() if n != name] for group in _MUTUAL.split(",") for name in group.split()}
_BUILTINS |= {
    "cross": ["cw_mul"],
    "cw_div": ["cw_mul"],
    "inverse": ["transpose"],
    "determinant": ["trace"],
    "norm_l2": ["length_sq"],
    "atan2": ["min", "max"],
    "sqrt": ["tanh", "abs"],
    **{name: ["tanh", "sin", "atan"] for name in ("exp", "log", "tan", "asin", "acos", "sinh", "cosh")},
}


def _may_divide(kernel: Function, divisor: ast.expr) -> bool:
    """Allow a division only by a nonzero literal, or by a parameter that the author already divides by."""
    if is_literal(divisor):
        return bool(ast.literal_eval(divisor))
    divisions = (node for node in kernel.code.find(ast.BinOp, kernel.node) if isinstance(node.op, ast.Div))
    return dotted(divisor) in kernel.parameters and any(dotted(node.right) == dotted(divisor) for node in divisions)


def _is_pointless(operator: type, *operands: ast.expr) -> bool:
    """Recognise operations that nobody writes, such as `1.0 * x` and `x + 0.0`."""
    literals = [each.value for each in operands if isinstance(each, ast.Constant)]
    return 0 in literals or (operator in (ast.Mult, ast.Div) and 1 in literals)


def _operators(kernel: Function, left: ast.expr, old: ast.operator, right: ast.expr) -> Iterator[type]:
    """Yield the operators that may replace `old` between these operands."""
    types = kernel.types.of(left), kernel.types.of(right)
    result = operator_result(old, *types)
    if result is None or result.scalar == "bool" or ast.dump(left) == ast.dump(right):
        return
    for new in (_FLOAT_OPERATORS if result.is_float else _INTEGER_OPERATORS).get(type(old), ()):
        # A sum of rotations type-checks but means nothing, and an unsigned difference wraps around.
        is_sound = result.form not in (Form.QUATERNION, Form.TRANSFORM) and not result.scalar.startswith("u")
        is_sound |= new in (ast.BitOr, ast.BitAnd, ast.BitXor)
        if _is_pointless(new, left, right):
            continue
        if operator_result(new(), *types) == result and is_sound and (new is not ast.Div or _may_divide(kernel, right)):
            yield new


def _builtins(kernel: Function, call: ast.Call) -> Iterator[str]:
    """Yield the builtins that may replace the one that is called."""
    name, types = kernel.scope.builtin(call.func), [kernel.types.of(each) for each in call.args]
    result = kernel.types.of(call)
    if not isinstance(result, Numeric) or None in types:
        return
    if name.startswith("atomic_"):
        array = root_name(call.args[0])
        # The value that an atomic returns, or that is read back later, may serve as an index.
        uses = [each for each in kernel.code.statements if array in kernel.effects(each).reads]
        if not all(isinstance(each, ast.Expr) for each in uses) or result.scalar.startswith("u"):
            return
    # A min or max with a constant keeps a value in range, so it must stay.
    is_limit = name in ("min", "max") and not all(map(kernel.variables_in, call.args))
    is_oblong = result.form is Form.MATRIX and result.shape[0] != result.shape[1]
    prefix = dotted(call.func).removesuffix(name)
    if not (is_limit or is_oblong):
        yield from (prefix + other for other in _BUILTINS.get(name, ()))


def _swaps(kernel: Function, node: ast.AST) -> list[Patch]:
    code = kernel.code
    match node:
        case ast.BinOp(left=left, op=old, right=right):
            texts = [binary(flat(code, left), new, flat(code, right)) for new in _operators(kernel, left, old, right)]
            return [substitution(code, node, text) for text in texts]
        case ast.AugAssign(target=target, op=old, value=value):
            between = code.end(target), code.start(value)
            start = between[0] + without_comments(code.text[slice(*between)]).index("=") - 1
            # `*=` and `/=` are not atomic on an array, and a product over a loop soon overflows.
            options = (new for new in _operators(kernel, target, old, value) if new not in (ast.Mult, ast.Div))
            return [Patch(start, start + 1, SYMBOLS[new]) for new in options]
        case ast.Call(func=func):
            return [code.replacing(func, name) for name in _builtins(kernel, node)]
    return []


def swap(program: Program, rng: Rng) -> Program | None:
    kernel = kernel_of(program)
    code, fragile = kernel.code, fragility(kernel).expressions
    overloads_operators = not program.global_names.isdisjoint(OPERATOR_NAMES)
    for node in rng.shuffled(code.find(ast.AST, *kernel.node.body)):
        if getattr(node, "target", node) in fragile or (overloads_operators and not isinstance(node, ast.Call)):
            continue
        if options := _swaps(kernel, node):
            return with_new_meaning(program, code.statement_of(node), [rng.pick(options)])
    return None


def with_new_meaning(program: Program, changed: ast.stmt, patches: list[Patch]) -> Program:
    """Patch a statement so that it computes something else, and drop the comments on all that this affects."""
    kernel = kernel_of(program)
    reached = reached_by(kernel, changed)
    written = {name for statement in reached for name in kernel.effects(statement).writes}
    code = code_of(kernel.code.patched([*patches, *dropping_about(kernel.code, reached, written)]))
    own = parameters(code)
    wanted = [replace(each, above=(), beside="") if each.name in written else each for each in own]
    return program.with_kernel(code.text if wanted == own else code.patched([declaring(code, wanted)]))
