"""How real kernels begin. A motif lends its theme's words to the whole kernel, and its first few lines to most."""

from collections.abc import Callable
from typing import NamedTuple

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.operands.inputs import load, read, read_index, uniform
from warpmill.generate.operands.operators import add, apply, identity, integer, mul, real, sub
from warpmill.generate.policies import vocabulary
from warpmill.generate.tree.nodes import Expr
from warpmill.generate.tree.types import INT, MAT33, REAL, SPATIAL, TRANSFORM, UINT, VEC3, Type


class Motif(NamedTuple):
    theme: vocabulary.Theme
    opening: Callable[[FunctionBuilder], None] | None = None


def _own(builder: FunctionBuilder, type_: Type, noun: str) -> Expr:
    if builder.chance("motif_names_a_load"):
        return read(builder, type_, noun, builder.thread)
    return load(builder, type_, builder.thread, [noun])[0]


def _setting(builder: FunctionBuilder, noun: str) -> Expr:
    return uniform(builder, REAL, [noun])


def _axpy(builder: FunctionBuilder) -> None:
    scaled = mul(_setting(builder, "alpha"), _own(builder, REAL, "value"))
    builder.define(add(scaled, _own(builder, REAL, "bias")), ["estimate"])


def _optimizer(builder: FunctionBuilder) -> None:
    gradient = read(builder, REAL, "gradient", builder.thread)
    moment = builder.define(add(mul(_setting(builder, "beta"), _own(builder, REAL, "moment")), gradient), ["m_new"])
    builder.define(sub(_own(builder, REAL, "weight"), mul(_setting(builder, "lr"), moment)), ["w_new"])


def _image(builder: FunctionBuilder) -> None:
    centered = sub(_own(builder, REAL, "luminance"), real(0.5))
    builder.define(add(mul(centered, _setting(builder, "contrast")), _setting(builder, "brightness")), ["tone"])


def _wave(builder: FunctionBuilder) -> None:
    phase = builder.define(mul(_own(builder, REAL, "height"), _setting(builder, "frequency")), ["phase"])
    builder.define(mul(_setting(builder, "amplitude"), apply(builder.rng.pick(("wp.sin", "wp.cos")), phase)), ["wave"])


def _integrator(builder: FunctionBuilder) -> None:
    dt = _setting(builder, "dt")
    accel = mul(_own(builder, VEC3, "force"), _own(builder, REAL, "inv_mass"))
    if builder.chance("motif_gravity"):
        accel = add(accel, uniform(builder, VEC3, ["gravity"]))
    velocity = builder.define(add(_own(builder, VEC3, "velocity"), mul(accel, dt)), ["v_new"])
    builder.define(add(_own(builder, VEC3, "position"), mul(velocity, dt)), ["x_new"])


def _contact(builder: FunctionBuilder) -> None:
    normal = read(builder, VEC3, "normal", builder.thread)
    gap = builder.define(
        sub(apply("wp.dot", normal, _own(builder, VEC3, "point")), _own(builder, REAL, "radius")), ["gap"]
    )
    builder.define(mul(normal, mul(apply("wp.min", gap, real(0)), _setting(builder, "ke"))), ["f_normal"])


def _spring(builder: FunctionBuilder) -> None:
    a, b = read_index(builder, builder.thread, "a"), read_index(builder, builder.thread, "b")
    start = load(builder, VEC3, (a,), ["position"])[0]
    end = start._replace(args=(start.args[0], b))
    edge = builder.define(sub(end, start), ["edge"])
    stretch = builder.define(sub(apply("wp.length", edge), _own(builder, REAL, "rest_length")), ["stretch"])
    builder.define(mul(apply("wp.normalize", edge), mul(stretch, _setting(builder, "ke"))), ["f_spring"])
    builder.scope.sites[:0] = [(a,), (b,)]


def _energy(builder: FunctionBuilder) -> None:
    speed_sq = apply("wp.length_sq", _own(builder, VEC3, "velocity"))
    builder.define(mul(mul(real(0.5), _own(builder, REAL, "mass")), speed_sq), ["kinetic"])


def _cull(builder: FunctionBuilder) -> None:
    offset = builder.define(sub(_own(builder, VEC3, "position"), uniform(builder, VEC3, ["center"])), ["offset"])
    builder.define(sub(apply("wp.length", offset), _own(builder, REAL, "radius")), ["clearance"])


def _strain(builder: FunctionBuilder) -> None:
    gradient = read(builder, MAT33, "deformation", builder.thread)
    stretch = mul(apply("wp.transpose", gradient), gradient)
    builder.define(mul(sub(stretch, identity(MAT33)), real(0.5)), ["strain"])


def _rigid_body(builder: FunctionBuilder) -> None:
    site = (read_index(builder, builder.thread, "body"),) if builder.chance("motif_gathers_a_body") else builder.thread
    builder.scope.sites.append(site)
    pose = read(builder, TRANSFORM, "pose", site)
    point = builder.define(apply("wp.transform_point", pose, _own(builder, VEC3, "local_point")), ["x_world"])
    if builder.chance("motif_twist"):
        twist = read(builder, SPATIAL, "twist", site)
        arm = builder.define(sub(point, apply("wp.transform_get_translation", pose)), ["arm"])
        swept = apply("wp.cross", apply("wp.spatial_bottom", twist), arm)
        builder.define(add(apply("wp.spatial_top", twist), swept), ["v_point"])


def _sparse(builder: FunctionBuilder) -> None:
    column = read_index(builder, builder.thread, "column")
    builder.define(mul(_own(builder, REAL, "coefficient"), load(builder, REAL, (column,), ["value"])[0]), ["product"])


def _hashing(builder: FunctionBuilder) -> None:
    label = read(builder, INT, "label", builder.thread)
    if builder.chance("motif_hashes"):
        builder.define(apply("^", apply(UINT, label), _own(builder, UINT, "key")), ["h"])
    else:
        builder.define(add(mul(label, integer(builder.rng.pick((4, 8, 16)))), builder.thread[-1]), ["flat"])


MOTIFS = {
    "axpy": Motif(vocabulary.NUMERICS, _axpy),
    "optimizer": Motif(vocabulary.NUMERICS, _optimizer),
    "sparse": Motif(vocabulary.NUMERICS, _sparse),
    "hashing": Motif(vocabulary.NUMERICS, _hashing),
    "blocks": Motif(vocabulary.NUMERICS),
    "image": Motif(vocabulary.IMAGES, _image),
    "wave": Motif(vocabulary.FIELDS, _wave),
    "grid": Motif(vocabulary.FIELDS),
    "integrator": Motif(vocabulary.PARTICLES, _integrator),
    "energy": Motif(vocabulary.PARTICLES, _energy),
    "cull": Motif(vocabulary.PARTICLES, _cull),
    "sampling": Motif(vocabulary.PARTICLES),
    "contact": Motif(vocabulary.CONTACTS, _contact),
    "spring": Motif(vocabulary.CONTACTS, _spring),
    "strain": Motif(vocabulary.BODIES, _strain),
    "rigid_body": Motif(vocabulary.BODIES, _rigid_body),
}
