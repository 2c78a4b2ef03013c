"""Warp's types, and the result types of its operators and builtins. An unknown type is None."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto


class Form(Enum):
    SCALAR = auto()
    VECTOR = auto()
    MATRIX = auto()
    QUATERNION = auto()
    TRANSFORM = auto()


@dataclass(frozen=True)
class Numeric:
    scalar: str
    form: Form = Form.SCALAR
    shape: tuple[int, ...] = ()

    @property
    def is_float(self) -> bool:
        return self.scalar.startswith("float")

    @property
    def component(self) -> "Numeric":
        return Numeric(self.scalar)

    def of(self, scalar: str) -> "Numeric":
        return replace(self, scalar=scalar)


@dataclass(frozen=True)
class Array:
    cell: "Type | None"
    rank: int


@dataclass(frozen=True)
class Struct:
    name: str


@dataclass(frozen=True)
class Tuple:
    items: "tuple[Type | None, ...]"


Type = Numeric | Array | Struct | Tuple
BOOL, INT, FLOAT = Numeric("bool"), Numeric("int32"), Numeric("float32")


def vector(scalar: str, length: int) -> Numeric:
    return Numeric(scalar, Form.VECTOR, (length,))


def matrix(scalar: str, rows: int, columns: int) -> Numeric:
    return Numeric(scalar, Form.MATRIX, (rows, columns))


def quaternion(scalar: str) -> Numeric:
    return Numeric(scalar, Form.QUATERNION, (4,))


def transform(scalar: str) -> Numeric:
    return Numeric(scalar, Form.TRANSFORM, (7,))


def is_float(type_: Type | None) -> bool:
    return isinstance(type_, Numeric) and type_.is_float


def _named() -> dict[str, Numeric]:
    floats = {"": "float32", "f": "float32", "d": "float64", "h": "float16"}
    signed = {"b": "int8", "s": "int16", "i": "int32", "l": "int64"}
    suffixes = floats | signed | {f"u{suffix}": f"u{scalar}" for suffix, scalar in signed.items()}
    names = {"float": FLOAT, "int": INT, "bool": BOOL, "wp.bool": BOOL}
    for suffix, scalar in suffixes.items():
        names[f"wp.{scalar}"] = Numeric(scalar)
        names |= {f"wp.vec{n}{suffix}": vector(scalar, n) for n in (2, 3, 4)}
    for suffix, scalar in floats.items():
        names |= {f"wp.mat{n}{n}{suffix}": matrix(scalar, n, n) for n in (2, 3, 4)}
        names[f"wp.quat{suffix}"], names[f"wp.transform{suffix}"] = quaternion(scalar), transform(scalar)
        names[f"wp.spatial_vector{suffix}"] = vector(scalar, 6)
        names[f"wp.spatial_matrix{suffix}"] = matrix(scalar, 6, 6)
    return names


NAMED = _named()
# The plainest name of each type: `float`, not `wp.float32`.
NAMES: dict[Type, str] = {type_: name for name, type_ in reversed(NAMED.items())}


# A rule gives a builtin's result type from the types of its first and last arguments.
_Rule = Callable[[Numeric, Numeric], Type | None]


def _product(left: Numeric, right: Numeric) -> Numeric | None:
    if Form.SCALAR in (left.form, right.form):
        return right if left.form is Form.SCALAR else left
    match left.form, right.form:
        case Form.MATRIX, Form.VECTOR:
            return vector(left.scalar, left.shape[0])
        case Form.VECTOR, Form.MATRIX:
            return vector(left.scalar, right.shape[1])
        case Form.MATRIX, Form.MATRIX:
            return matrix(left.scalar, left.shape[0], right.shape[1])
    return left if left == right and left.form is not Form.VECTOR else None


def operator_result(operator: ast.operator, left: Type | None, right: Type | None) -> Numeric | None:
    if not (isinstance(left, Numeric) and isinstance(right, Numeric)) or left.scalar != right.scalar:
        return None
    if isinstance(operator, ast.Mult | ast.MatMult | ast.Div):
        return _product(left, right)
    return left if left == right else None


_GROUPS: dict[str, _Rule] = {
    "abs sign sin cos tan asin acos atan atan2 sinh cosh tanh exp log log2 log10 sqrt cbrt pow erf erfc floor ceil "
    "round rint trunc frac degrees radians step nonzero clamp lerp smoothstep mod add sub neg normalize cross cw_mul "
    "cw_div inverse quat_inverse quat_slerp transform_inverse transform_multiply spatial_cross spatial_cross_dual "
    "copysign": lambda first, last: first,
    "dot ddot length length_sq norm_l1 norm_l2 determinant trace spatial_dot": lambda first, last: first.component,
    "quat_rotate quat_rotate_inv transform_point transform_vector": lambda first, last: last,
    "transform_get_translation spatial_top spatial_bottom": lambda first, last: vector(first.scalar, 3),
    "transform_get_rotation quat_from_axis_angle quat_from_matrix quat_rpy": lambda first, _: quaternion(first.scalar),
    "quat_to_matrix skew": lambda first, last: matrix(first.scalar, 3, 3),
    "quat_to_axis_angle": lambda first, last: Tuple((vector(first.scalar, 3), first.component)),
    "isfinite isnan isinf": lambda first, last: BOOL,
    "argmin argmax": lambda first, last: Numeric("uint32"),
    "mul div": _product,
    "transpose": lambda first, last: Numeric(first.scalar, first.form, first.shape[::-1]),
    "outer": lambda first, last: Numeric(first.scalar, Form.MATRIX, first.shape + last.shape),
    "diag": lambda first, last: Numeric(first.scalar, Form.MATRIX, first.shape * 2),
    "get_diag": lambda first, last: Numeric(first.scalar, Form.VECTOR, first.shape[:1]),
}
_RULES = {name: rule for names, rule in _GROUPS.items() for name in names.split()}
_FIXED: dict[str, Type] = {
    name: type_
    for names, type_ in (
        ("len block_dim lower_bound randi hash_grid_point_id mesh_get_index", INT),
        ("randf randn noise pnoise volume_sample_f volume_lookup_f", Numeric("float32")),
        ("rand_init randu", Numeric("uint32")),
        ("mesh_eval_position mesh_eval_velocity mesh_eval_face_normal mesh_get_point", vector("float32", 3)),
        ("volume_world_to_index volume_index_to_world closest_point_edge_edge", vector("float32", 3)),
    )
    for name in names.split()
}
IDENTITIES = {"quat_identity": quaternion, "transform_identity": transform}
# The builtins that Warp has for every float type.
ANY_PRECISION = frozenset((*_RULES, *IDENTITIES, "min", "max", "where", "matrix_from_cols", "matrix_from_rows"))


def builtin_result(name: str, arguments: Sequence[Type | None]) -> Type | None:
    if name in _FIXED:
        return _FIXED[name]
    if name == "where":
        return next(filter(None, arguments[1:]), None)
    known = [each for each in arguments if isinstance(each, Numeric)]
    if not known or len(known) < len(arguments):
        return None
    first = known[0]
    if name in ("min", "max"):
        return first if known[1:] else first.component
    if name in ("matrix_from_cols", "matrix_from_rows"):
        shape = (*first.shape, len(known))
        return Numeric(first.scalar, Form.MATRIX, shape if name.endswith("cols") else shape[::-1])
    return _RULES[name](first, known[-1]) if name in _RULES else None
