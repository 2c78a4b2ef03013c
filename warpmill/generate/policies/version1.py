"""Generator version 1. It is released: no number here may change."""

from functools import partial

from warpmill.generate.policies.policy import GeneratorVersion, Policy, Size
from warpmill.generate.policies.version1_chances import CHANCES
from warpmill.generate.tree.types import (
    BOOL,
    INT,
    MAT22,
    MAT33,
    QUAT,
    REAL,
    SPATIAL,
    TILE,
    TRANSFORM,
    UINT,
    VEC2,
    VEC3,
    VEC4,
)

_SIZES = {"small": Size(3, 8, 52, 5), "medium": Size(10, 30, 380, 9), "large": Size(31, 100, 1300, 16)}
_SIZE_MIX = {"small": 0.25, "medium": 0.6, "large": 0.15}

_MOVES = {
    "let": 10.0,
    "update": 1.5,
    "select": 0.9,
    "branch": 2.5,
    "chain": 0.4,
    "guard": 1.0,
    "loop": 0.8,
    "nested_loop": 0.1,
    "dynamic_loop": 0.5,
    "while_loop": 0.5,
    "call": 1.1,
    "gather": 0.6,
    "store": 0.4,
    "atomic": 0.35,
    "component": 0.5,
    "sanitize": 0.15,
}
_GROUPS = {"arithmetic": 1.0, "limits": 0.7, "math": 0.4, "vector": 0.8, "integer": 0.2}
_VALUES = {REAL: 6.0, VEC3: 3.0, VEC2: 0.2, INT: 0.4}
_SCALAR_GROUPS = {"arithmetic": 1.0, "limits": 0.6, "math": 0.3, "integer": 0.1}
_RIGID_VALUES = {REAL: 2.0, VEC3: 5.0, QUAT: 1.5, TRANSFORM: 2.0, SPATIAL: 1.2, MAT33: 0.4}


_policy = partial(
    Policy,
    moves=_MOVES,
    groups=_GROUPS,
    values=_VALUES,
    ranks={1: 0.75, 2: 0.22, 3: 0.03},
    backward=0.92,
    double=0.06,
    call_spelling=0.1,
    narrow_storage=0.08,
    uniform=0.2,
    named_load=0.6,
    deeper=0.4,
    chances=CHANCES,
    choices={"stencil": {REAL: 5.0, VEC3: 1.0, VEC2: 0.5}, "tested": {REAL: 3.0, INT: 2.0, BOOL: 1.0}},
)


def _more(**moves: float) -> dict[str, float]:
    return {**_MOVES, **moves}


_FLAT = {"let": 10.0, "update": 2.0, "store": 0.6}

_POLICIES = {
    "arithmetic": _policy(
        ("arithmetic",),
        ("axpy", "optimizer", "image"),
        moves=_FLAT,
        groups={"arithmetic": 1.0, "limits": 0.3},
        values={REAL: 1.0},
        deeper=0.55,
    ),
    "conditional": _policy(("if_else",), ("contact", "image", "cull"), moves=_more(branch=6, select=2)),
    "loop": _policy(("loop",), ("axpy", "integrator", "optimizer"), moves=_more(loop=3)),
    "math": _policy(("math",), ("wave", "image"), groups={**_SCALAR_GROUPS, "math": 2.0}, values={REAL: 1.0}),
    "vector": _policy(
        ("vector",), ("integrator", "spring", "contact"), values={REAL: 3.0, VEC3: 6.0, VEC2: 0.8, VEC4: 0.5}
    ),
    "atomic": _policy(("atomic",), ("energy", "spring", "cull"), moves=_more(atomic=2.5)),
    "nested": _policy(("nested_loop",), ("image", "axpy"), moves=_more(nested_loop=0.8)),
    "multi_cond": _policy(("chain",), ("contact", "image", "optimizer"), moves=_more(chain=3)),
    "combined": _policy(
        ("combined",),
        ("wave", "integrator", "contact"),
        moves=_more(loop=2, branch=4),
        groups={**_GROUPS, "math": 1.2},
    ),
    "scalar_param": _policy(("scalar_param",), ("axpy", "optimizer", "wave"), uniform=0.5),
    "matrix": _policy(
        ("matrix",),
        ("strain",),
        groups={**_GROUPS, "matrix": 2.0, "rigid": 0.05},
        values={REAL: 2.0, VEC3: 2.0, MAT33: 5.0, MAT22: 0.5},
    ),
    "transform": _policy(
        ("transform",), ("rigid_body",), groups={**_GROUPS, "rigid": 2.0, "matrix": 0.15}, values=_RIGID_VALUES
    ),
    "struct": _policy(
        ("struct_param", "struct_array", "struct_local"),
        ("integrator", "contact", "energy"),
        moves=_more(struct_local=0.6, struct_array=0.6),
    ),
    "helper": _policy(
        ("call",),
        ("contact", "wave", "rigid_body"),
        moves=_more(call=4),
        groups={**_GROUPS, "rigid": 0.3},
        values={**_VALUES, QUAT: 0.2},
    ),
    "stencil": _policy(
        ("stencil",), ("grid",), moves=_more(stencil=1.2, gather=0), ranks={1: 0.25, 2: 0.55, 3: 0.2}, double=0.1
    ),
    "gather_scatter": _policy(
        ("gather_scatter",),
        ("spring", "rigid_body", "sparse"),
        moves=_more(gather=2.5, atomic=1),
        groups={**_GROUPS, "rigid": 0.3},
        ranks={1: 0.85, 2: 0.15},
    ),
    "dynamic_loop": _policy(
        ("dynamic_loop", "dynamic_loop", "while_loop"),
        ("sparse", "energy"),
        moves=_more(dynamic_loop=2, while_loop=1.5),
        ranks={1: 0.9, 2: 0.1},
        backward=0.5,
    ),
    "integer": _policy(
        ("integer",),
        ("hashing",),
        groups={"arithmetic": 0.5, "limits": 0.2, "integer": 2.0, "bits": 1.0},
        values={INT: 6.0, UINT: 2.5, REAL: 1.5},
        backward=0.6,
        narrow_storage=0.5,
    ),
    "random": _policy(("draw",), ("sampling",), moves=_more(draw=3), double=0.0),
    "tile": _policy(
        ("tile",),
        ("blocks",),
        moves={"let": 4.0, "tile_map": 5.0, "tile_reduce": 1.0, "tile_loop": 1.0, "tile_special": 1.5, "store": 0.3},
        groups={**_SCALAR_GROUPS, "tile": 1.0, "integer": 0.0},
        values={TILE: 1.0},
        ranks={1: 0.65, 2: 0.35},
        backward=0.7,
        double=0.0,
        narrow_storage=0.0,
    ),
}
VERSION_1 = GeneratorVersion(
    plan="grown", policies=_POLICIES, sizes=_SIZES, size_mix=_SIZE_MIX, type_mix=dict.fromkeys(_POLICIES, 1)
)
