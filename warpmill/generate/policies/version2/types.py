"""The kernel types and sizes of version 2."""

from collections.abc import Mapping
from typing import Any

from warpmill.generate.policies.policy import Domain, GeneratorVersion, Policy, Size
from warpmill.generate.policies.version2 import domains as d
from warpmill.generate.policies.version2.chances import CHANCES, CHOICES
from warpmill.generate.policies.version2.domains import weights

_SIZES = {
    "small": Size(3, 8, 60),
    "medium": Size(10, 30, 450),
    "large": Size(31, 100, 1600),
    "huge": Size(101, 400, 6000),
}
_SIZE_MIX = {"small": 0.1, "medium": 0.56, "large": 0.29, "huge": 0.05}

_MOVES = {"follow": 10.0, "begin": 2.5, "formula": 1.2, "choice": 1.2, "option": 1.0, "guard": 0.7, "loop": 1.5}
_GROUPS = {"arithmetic": 1.0, "limits": 0.8, "math": 0.4, "vector": 0.8, "matrix": 0.6, "rigid": 0.5}
_GROUPS |= {"bits": 1.0, "rounding": 0.5, "logic": 0.7, "casts": 0.7}
_FLOATS = weights(
    "float:12 vec3:6 vec2:1.5 vec4:1.2 vec5:0.3 vec6:2 vec8:0.4 quat:1.5 transform:2 "
    "mat22:0.6 mat33:2 mat44:0.6 mat66:0.6 mat32:0.3 mat23:0.3 mat34:0.2 mat43:0.3 mat53:0.3 mat36:0.2 vec9:0.2"
)
_INTEGERS = weights(
    "int:6 uint32:2 int64:2 uint64:2.5 int16:0.5 uint16:0.4 int8:0.4 uint8:0.8 bool:1.2 "
    "vec2i:1.2 vec3i:1.5 vec4i:0.5 vec3ui:0.2 vec3ub:0.2 vec2l:0.2 vec2s:0.1 vec2ub:0.2 vec6i:0.4 vec8i:0.4"
)
_VALUES = _FLOATS | {type_: 0.4 * weight for type_, weight in _INTEGERS.items()}

_MECHANICS = {d.PARTICLES: 3.0, d.RIGID: 4.0, d.JOINTS: 3.0, d.CONTACTS: 2.5, d.ELEMENTS: 2.0}
_FIELDS = {d.LINES: 0.7, d.GRIDS: 1.2, d.VOXELS: 0.6, d.IMAGES: 1.2}
_ANY = _MECHANICS | _FIELDS | {d.LEARNING: 1.2, d.SPARSE: 1.5, d.LINALG: 0.5, d.BOOKKEEPING: 2.5, d.ARRAYS: 5.0}


def _policy(
    signature: str,
    domains: Mapping[Domain, float] = _ANY,
    *,
    opening: Mapping[str, float] | None = None,
    moves: Mapping[str, float] | None = None,
    chances: Mapping[str, float] | None = None,
    choices: Mapping[str, Mapping[Any, float]] | None = None,
    **options: Any,
) -> Policy:
    usual: dict[str, Any] = {
        "groups": _GROUPS,
        "values": _VALUES,
        "ranks": {0: 0.72, 1: 0.24, 2: 0.03, 3: 0.01},
        "backward": 0.92,
    }
    return Policy(
        tuple(signature.split()),
        moves={**_MOVES, **(moves or {})},
        chances={**CHANCES, **(chances or {})},
        choices={**CHOICES, "domain": domains, "opening": opening or {"show": 1.0}, **(choices or {})},
        call_spelling=0.25,
        **usual | options,
    )


_FREE = {"begin": 3.0, "formula": 1.0}
_SINGLE = {"precision": {"float32": 1.0}}
_TILED: dict[str, Any] = {
    "moves": dict.fromkeys(("formula", "choice", "option", "guard", "loop"), 0.0),
    "choices": _SINGLE,
}
# With these, CUDA code takes a library build of many seconds for each shape of tile, and cannot be read without it.
_MATHDX = ("enable_mathdx_gemm", "enable_mathdx_solver")
_STRUCTS = {"arrays_in_a_struct": 0.3, "arrays_of_structs": 0.45, "settings_in_a_struct": 0.5, "stores_a_struct": 0.3}

_POLICIES = {
    "arithmetic": _policy(
        "arithmetic",
        _ANY | {d.ARRAYS: 20.0},
        opening={"show": 1.0, "formula": 1.0},
        moves={"formula": 5.0, "guard": 0.0},
        ranks={0: 0.55, 1: 0.25, 2: 0.12, 3: 0.08},
        chances={"opening_guard": 0.0, "calls_operators": 0.0},
        barred=("if", "while", "unrolled_loop", "dynamic_loop"),
    ),
    "conditional": _policy("else", opening={"show": 1.0, "choice": 0.5}, moves={"option": 2.0}),
    "loop": _policy("unrolled_loop"),
    "math": _policy(
        "sin cos tan asin acos atan atan2 sinh cosh tanh exp log sqrt pow",
        opening={"show": 1.0, "formula": 1.0},
        moves={"formula": 4.0},
        groups=_GROUPS | {"math": 2.0},
    ),
    "vector": _policy(
        "dot cross length length_sq normalize cw_mul cw_div",
        _MECHANICS | {d.IMAGES: 1.0, d.ARRAYS: 6.0},
        opening={"show": 2.0, "formula": 1.0},
        values=weights("vec3:4 vec2:2 vec4:2 vec6:1 vec3i:0.5 vec2i:0.3"),
    ),
    "atomic": _policy(
        "atomic",
        _ANY | {d.BLOCKS: 4.0},
        opening={"show": 1.0, **_FREE},
        choices={"store": CHOICES["store"] | {"atomic": 4.0}},
        backward=0.7,
    ),
    "nested": _policy("nested_loop"),
    "multi_cond": _policy(
        "chain", opening={"show": 1.0, "choice": 1.0}, moves={"choice": 3.0}, chances={"repeats_loads": 0.5}
    ),
    "combined": _policy("combined"),
    "scalar_param": _policy("scalar_argument", opening=_FREE, chances={"setting_is_an_argument": 0.9}),
    "matrix": _policy(
        "transpose determinant inverse outer trace ddot diag skew quat_to_matrix matrix_from_rows matrix_from_cols",
        {d.ELEMENTS: 4.0, d.RIGID: 2.0, d.CONTACTS: 1.0, d.LINALG: 1.0, d.ARRAYS: 2.0},
        opening={"show": 2.0, "formula": 1.0},
        values=weights("mat33:4 mat22:2 mat44:1 mat66:1 mat32:0.5"),
    ),
    "transform": _policy(
        "transform transform_point transform_vector transform_inverse transform_multiply transform_get_rotation",
        {d.RIGID: 4.0, d.JOINTS: 3.0, d.CONTACTS: 1.5, d.ARRAYS: 1.5},
        opening={"show": 3.0, "formula": 1.0},
        values=weights("transform:1"),
    ),
    "struct": _policy("struct", opening=_FREE, chances=_STRUCTS | {"returns_structs": 0.6}),
    "helper": _policy("helper", opening=_FREE, chances={"writes_helpers": 1.0}),
    "stencil": _policy("stencil", _FIELDS),
    "gather_scatter": _policy("gather_scatter", choices={"store": CHOICES["store"] | {"atomic": 1.5}}),
    "dynamic_loop": _policy(
        "dynamic_loop while", opening={"show": 1.0, "loop": 1.0}, moves={"loop": 4.0}, backward=0.35
    ),
    "integer": _policy(
        "bit_operator bits",
        {d.BOOKKEEPING: 3.0, d.ARRAYS: 2.0},
        opening={"show": 1.0, "formula": 1.0},
        moves={"formula": 3.0},
        values=_INTEGERS,
        backward=0.4,
    ),
    "random": _policy("draw", {d.RANDOM: 1.0}, choices=_SINGLE, ranks={0: 1.0}),
    "tile": _policy("tile_map", {d.TILES: 1.0}, backward=0.7, **_TILED),
    "mesh": _policy("mesh_query", {d.MESH: 1.0}, choices=_SINGLE, backward=0.7),
    "hash_grid": _policy("hash_grid_query", {d.HASH_GRID: 1.0}, choices=_SINGLE, ranks={0: 1.0}, backward=0.6),
    "bvh": _policy("bvh_query_aabb bvh_query_ray", {d.BVH: 1.0}, choices=_SINGLE, ranks={0: 1.0}, backward=0.5),
    "tile_algebra": _policy("tile_matmul", {d.TILE_ALGEBRA: 1.0}, backward=0.6, switched_off=_MATHDX, **_TILED),
    "linalg": _policy("linalg decomposition", {d.LINALG: 5.0, d.ELEMENTS: 1.0}, backward=0.75),
    "static": _policy("static", {d.STATIC: 1.0}, choices=_SINGLE, chances={"static_constants": 0.6}),
}
_TYPE_MIX = dict.fromkeys(_POLICIES, 2) | dict.fromkeys(("combined", "nested", "random", "tile", "tile_algebra"), 1)
_TYPE_MIX |= dict.fromkeys(("mesh", "hash_grid", "bvh", "static"), 1)
_TYPE_MIX |= dict.fromkeys(("arithmetic", "scalar_param", "integer", "atomic", "transform"), 3) | {"dynamic_loop": 5}

VERSION_2 = GeneratorVersion(plan="composed", policies=_POLICIES, sizes=_SIZES, size_mix=_SIZE_MIX, type_mix=_TYPE_MIX)
