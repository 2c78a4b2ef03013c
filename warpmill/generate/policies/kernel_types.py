"""The policy of each kernel type, and the limits of each size."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

from warpmill.generate.policies import domains as d
from warpmill.generate.policies.chances import CHANCES, CHOICES
from warpmill.generate.policies.domains import Domain, weights
from warpmill.generate.types import Type


class Size(NamedTuple):
    # Lines of body, in the kernel and its helpers together.
    least: int
    most: int
    # The most operations, which limits the length of the IR.
    operations: int


SIZE_LIMITS = {
    "small": Size(3, 8, 60),
    "medium": Size(10, 30, 450),
    "large": Size(31, 100, 1600),
    "huge": Size(101, 400, 6000),
}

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


@dataclass(eq=False)
class Policy:
    """The weights and chances that make one kernel type."""

    # Traits, separated by spaces. Every kernel of the type has at least one of them.
    signature: str
    domains: Mapping[Domain, float] = field(default_factory=_ANY.copy)
    _: KW_ONLY
    # The weights of the first move.
    opening: Mapping[str, float] = field(default_factory=lambda: {"show": 1.0})
    # Only the entries that differ from the defaults need to be given for these three.
    moves: dict[str, float] = field(default_factory=dict)
    chances: dict[str, float] = field(default_factory=dict)
    choices: dict[str, dict[Any, float]] = field(default_factory=dict)
    # The weights of a formula's groups of operations, and of value types.
    groups: Mapping[str, float] = field(default_factory=_GROUPS.copy)
    values: Mapping[Type, float] = field(default_factory=_VALUES.copy)
    # The weights of the number of leading launch axes, which count worlds or batches.
    ranks: Mapping[int, float] = field(default_factory=lambda: {0: 0.72, 1: 0.24, 2: 0.03, 3: 0.01})
    # The chance that a kernel has an adjoint.
    backward: float = 0.92
    # Recipes with one of these traits are never used.
    barred: tuple[str, ...] = ()
    # Warp's module options that are set to False.
    switched_off: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.moves = _MOVES | self.moves
        self.chances = CHANCES | self.chances
        self.choices = CHOICES | self.choices


# The first moves of a type whose feature comes from its habits, and not from one recipe.
_FREE = {"begin": 3.0, "formula": 1.0}
_FLOAT32 = {"precision": {"float32": 1.0}}
_TILED: dict[str, Any] = {
    "moves": dict.fromkeys(("formula", "choice", "option", "guard", "loop"), 0.0),
    "choices": _FLOAT32,
}
# With these, CUDA code takes a library build of many seconds for each shape of tile, and cannot be read without it.
_MATHDX = ("enable_mathdx_gemm", "enable_mathdx_solver")
_STRUCTS = {"arrays_in_a_struct": 0.3, "arrays_of_structs": 0.45, "settings_in_a_struct": 0.5, "stores_a_struct": 0.3}

POLICIES = {
    "arithmetic": Policy(
        "arithmetic",
        _ANY | {d.ARRAYS: 20.0},
        opening={"show": 1.0, "formula": 1.0},
        moves={"formula": 5.0, "guard": 0.0},
        ranks={0: 0.55, 1: 0.25, 2: 0.12, 3: 0.08},
        chances={"opening_guard": 0.0, "calls_operators": 0.0},
        barred=("if", "while", "unrolled_loop", "dynamic_loop"),
    ),
    "conditional": Policy("else", opening={"show": 1.0, "choice": 0.5}, moves={"option": 2.0}),
    "loop": Policy("unrolled_loop"),
    "math": Policy(
        "sin cos tan asin acos atan atan2 sinh cosh tanh exp log sqrt pow",
        opening={"show": 1.0, "formula": 1.0},
        moves={"formula": 4.0},
        groups=_GROUPS | {"math": 2.0},
    ),
    "vector": Policy(
        "dot cross length length_sq normalize cw_mul cw_div",
        _MECHANICS | {d.IMAGES: 1.0, d.ARRAYS: 6.0},
        opening={"show": 2.0, "formula": 1.0},
        values=weights("vec3:4 vec2:2 vec4:2 vec6:1 vec3i:0.5 vec2i:0.3"),
    ),
    "atomic": Policy(
        "atomic",
        _ANY | {d.BLOCKS: 4.0},
        opening={"show": 1.0, **_FREE},
        choices={"store": CHOICES["store"] | {"atomic": 4.0}},
        backward=0.7,
    ),
    "nested": Policy("nested_loop"),
    "multi_cond": Policy(
        "chain", opening={"show": 1.0, "choice": 1.0}, moves={"choice": 3.0}, chances={"repeats_loads": 0.5}
    ),
    "combined": Policy("combined"),
    "scalar_param": Policy("scalar_argument", opening=_FREE, chances={"setting_is_an_argument": 0.9}),
    "matrix": Policy(
        "transpose determinant inverse outer trace ddot diag skew quat_to_matrix matrix_from_rows matrix_from_cols",
        {d.ELEMENTS: 4.0, d.RIGID: 2.0, d.CONTACTS: 1.0, d.LINALG: 1.0, d.ARRAYS: 2.0},
        opening={"show": 2.0, "formula": 1.0},
        values=weights("mat33:4 mat22:2 mat44:1 mat66:1 mat32:0.5"),
    ),
    "transform": Policy(
        "transform transform_point transform_vector transform_inverse transform_multiply transform_get_rotation",
        {d.RIGID: 4.0, d.JOINTS: 3.0, d.CONTACTS: 1.5, d.ARRAYS: 1.5},
        opening={"show": 3.0, "formula": 1.0},
        values=weights("transform:1"),
    ),
    "struct": Policy("struct", opening=_FREE, chances=_STRUCTS | {"returns_structs": 0.6}),
    "helper": Policy("helper", opening=_FREE, chances={"writes_helpers": 1.0}),
    "stencil": Policy("stencil", _FIELDS),
    "gather_scatter": Policy("gather_scatter", choices={"store": CHOICES["store"] | {"atomic": 1.5}}),
    "dynamic_loop": Policy(
        "dynamic_loop while", opening={"show": 1.0, "loop": 1.0}, moves={"loop": 4.0}, backward=0.35
    ),
    "integer": Policy(
        "bit_operator bits",
        {d.BOOKKEEPING: 3.0, d.ARRAYS: 2.0},
        opening={"show": 1.0, "formula": 1.0},
        moves={"formula": 3.0},
        values=_INTEGERS,
        backward=0.4,
    ),
    "random": Policy("draw", {d.RANDOM: 1.0}, choices=_FLOAT32, ranks={0: 1.0}),
    "tile": Policy("tile_map", {d.TILES: 1.0}, backward=0.7, **_TILED),
    "mesh": Policy("mesh_query", {d.MESH: 1.0}, choices=_FLOAT32, backward=0.7),
    "hash_grid": Policy("hash_grid_query", {d.HASH_GRID: 1.0}, choices=_FLOAT32, ranks={0: 1.0}, backward=0.6),
    "bvh": Policy("bvh_query_aabb bvh_query_ray", {d.BVH: 1.0}, choices=_FLOAT32, ranks={0: 1.0}, backward=0.5),
    "tile_algebra": Policy("tile_matmul", {d.TILE_ALGEBRA: 1.0}, backward=0.6, switched_off=_MATHDX, **_TILED),
    "linalg": Policy("linalg decomposition", {d.LINALG: 5.0, d.ELEMENTS: 1.0}, backward=0.75),
    "static": Policy("static", {d.STATIC: 1.0}, choices=_FLOAT32, chances={"static_constants": 0.6}),
}
