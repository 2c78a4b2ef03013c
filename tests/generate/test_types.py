"""Each kernel type shows what it is named for, as its syntax tree tells."""

import ast
from functools import cache

from tests.support.kernels import generated
from warpmill.records.spec import KERNEL_TYPES

MATH = {"sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "exp", "log", "sqrt", "pow"}
OF_VECTORS = {"dot", "cross", "length", "length_sq", "normalize", "cw_mul", "cw_div"}
OF_MATRICES = {"outer", "diag", "skew", "quat_to_matrix", "matrix_from_rows", "matrix_from_cols", "identity"}
BITS = (ast.BitAnd, ast.BitOr, ast.BitXor, ast.LShift, ast.RShift)


def within(node, kind):
    return [inner for inner in ast.walk(node) if isinstance(inner, kind) and inner is not node]


def name_of(node):
    return getattr(node, "attr", getattr(node, "id", ""))


def calls(node):
    return {name_of(call.func) for call in within(node, ast.Call)}


def uses_type(module, prefix):
    return any(node.attr.startswith(prefix) for node in within(module, ast.Attribute))


def is_unrolled(loop, module):
    constants = {node.targets[0].id for node in module.body if isinstance(node, ast.Assign)}
    bounds = (getattr(bound, "operand", bound) for bound in getattr(loop.iter, "args", [loop.iter]))
    return all(isinstance(bound, ast.Constant) or name_of(bound) in constants or is_static(bound) for bound in bounds)


def is_static(node):
    return isinstance(node, ast.Call) and name_of(node.func) == "static"


def has_arithmetic_alone(module):
    computes = within(module, ast.BinOp | ast.UnaryOp)
    return computes and not within(module, ast.If | ast.IfExp | ast.For | ast.While)


def is_chain(branch):
    return [type(node) for node in branch.orelse] == [ast.If] and branch.orelse[0].orelse


def has_call(*prefixes):
    return lambda module: any(name.startswith(prefixes) for name in calls(module))


def reads_either_side(module):
    sums = (op for op in within(module, ast.BinOp) if getattr(op.right, "value", None) == 1 and name_of(op.left))
    return {ast.Add, ast.Sub} <= {type(op.op) for op in sums}


def scatters(module):
    thread = {
        name.id
        for node in within(module.body[-1], ast.Assign)
        if "tid" in calls(node)
        for name in within(node, ast.Name)
    }
    atomics = [call for call in within(module, ast.Call) if name_of(call.func).startswith("atomic_")]
    indices = (index for call in atomics for index in call.args[1:-1])
    return any(not isinstance(index, ast.Constant) and name_of(index) not in thread for index in indices)


def takes_a_float(module):
    fields = (field for struct in within(module, ast.ClassDef) for field in within(struct, ast.AnnAssign))
    return any(name_of(each.annotation).startswith("float") for each in (*module.body[-1].args.args, *fields))


SIGNATURES = {
    "arithmetic": has_arithmetic_alone,
    "conditional": lambda m: any(branch.orelse for branch in within(m, ast.If)),
    "loop": lambda m: any(is_unrolled(loop, m) for loop in within(m, ast.For)),
    "math": lambda m: calls(m) & MATH,
    "vector": lambda m: calls(m) & OF_VECTORS,
    "atomic": lambda m: any("atomic_" in name for name in calls(m)),
    "nested": lambda m: any(within(loop, ast.For) for loop in within(m, ast.For)),
    "multi_cond": lambda m: any(map(is_chain, within(m, ast.If))),
    "combined": lambda m: any(calls(arm) & MATH for loop in within(m, ast.For) for arm in within(loop, ast.If)),
    "scalar_param": takes_a_float,
    "matrix": lambda m: uses_type(m, "mat") or calls(m) & {*OF_MATRICES, "transpose", "ddot", "trace"},
    "transform": lambda m: uses_type(m, "transform"),
    "struct": lambda m: any(struct.decorator_list for struct in within(m, ast.ClassDef)),
    "helper": lambda m: calls(m.body[-1]) & {helper.name for helper in within(m, ast.FunctionDef)},
    "stencil": reads_either_side,
    "gather_scatter": scatters,
    "dynamic_loop": lambda m: within(m, ast.While) or not all(is_unrolled(loop, m) for loop in within(m, ast.For)),
    "integer": lambda m: any(isinstance(node.op, BITS) for node in within(m, ast.BinOp)),
    "random": lambda m: "rand_init" in calls(m) and calls(m) & {"randf", "randi"},
    "tile": lambda m: {"tile_load", "tile_map"} <= calls(m),
    "mesh": has_call("mesh_query"),
    "hash_grid": has_call("hash_grid_query"),
    "bvh": has_call("bvh_query"),
    "tile_algebra": has_call("tile_matmul"),
    "linalg": lambda m: uses_type(m, ("mat", "spatial_matrix")) or calls(m) & {"outer", "svd3", "eig3"},
    "static": has_call("static"),
}


@cache
def modules(kernel_type):
    return [ast.parse(kernel.source) for kernel in generated(30, types=(kernel_type,))]


def test_a_type_always_shows_its_feature_and_others_often_do_not():
    assert SIGNATURES.keys() == KERNEL_TYPES.keys()
    for kernel_type, shows in SIGNATURES.items():
        assert [ast.unparse(module) for module in modules(kernel_type) if not shows(module)] == [], kernel_type
        others = [bool(shows(module)) for other in SIGNATURES for module in modules(other)[:10]]
        assert sum(others) < 0.7 * len(others), kernel_type
