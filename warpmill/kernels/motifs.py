"""How real kernels begin. A motif lends its theme's words to the whole kernel, and its first few lines to most."""

from collections.abc import Callable
from typing import NamedTuple

from warpmill.kernels import vocabulary
from warpmill.kernels.frame import Frame
from warpmill.kernels.inputs import load, read, read_index, uniform
from warpmill.kernels.operators import add, apply, identity, integer, mul, real, sub
from warpmill.kernels.tree import Expr
from warpmill.kernels.types import INT, MAT33, REAL, SPATIAL, TRANSFORM, UINT, VEC3, Type


class Motif(NamedTuple):
    theme: vocabulary.Theme
    opening: Callable[[Frame], None] | None = None


def _own(frame: Frame, type_: Type, noun: str) -> Expr:
    if frame.dice.chance(0.6):
        return read(frame, type_, noun, frame.thread)
    return load(frame, type_, frame.thread, [noun])[0]


def _setting(frame: Frame, noun: str) -> Expr:
    return uniform(frame, REAL, [noun])


def _axpy(frame: Frame) -> None:
    scaled = mul(_setting(frame, "alpha"), _own(frame, REAL, "value"))
    frame.define(add(scaled, _own(frame, REAL, "bias")), ["estimate"])


def _optimizer(frame: Frame) -> None:
    gradient = read(frame, REAL, "gradient", frame.thread)
    moment = frame.define(add(mul(_setting(frame, "beta"), _own(frame, REAL, "moment")), gradient), ["m_new"])
    frame.define(sub(_own(frame, REAL, "weight"), mul(_setting(frame, "lr"), moment)), ["w_new"])


def _image(frame: Frame) -> None:
    centered = sub(_own(frame, REAL, "luminance"), real(0.5))
    frame.define(add(mul(centered, _setting(frame, "contrast")), _setting(frame, "brightness")), ["tone"])


def _wave(frame: Frame) -> None:
    phase = frame.define(mul(_own(frame, REAL, "height"), _setting(frame, "frequency")), ["phase"])
    frame.define(mul(_setting(frame, "amplitude"), apply(frame.dice.pick(("wp.sin", "wp.cos")), phase)), ["wave"])


def _integrator(frame: Frame) -> None:
    dt = _setting(frame, "dt")
    accel = mul(_own(frame, VEC3, "force"), _own(frame, REAL, "inv_mass"))
    if frame.dice.chance(0.5):
        accel = add(accel, uniform(frame, VEC3, ["gravity"]))
    velocity = frame.define(add(_own(frame, VEC3, "velocity"), mul(accel, dt)), ["v_new"])
    frame.define(add(_own(frame, VEC3, "position"), mul(velocity, dt)), ["x_new"])


def _contact(frame: Frame) -> None:
    normal = read(frame, VEC3, "normal", frame.thread)
    gap = frame.define(sub(apply("wp.dot", normal, _own(frame, VEC3, "point")), _own(frame, REAL, "radius")), ["gap"])
    frame.define(mul(normal, mul(apply("wp.min", gap, real(0)), _setting(frame, "ke"))), ["f_normal"])


def _spring(frame: Frame) -> None:
    a, b = read_index(frame, frame.thread, "a"), read_index(frame, frame.thread, "b")
    start = load(frame, VEC3, (a,), ["position"])[0]
    end = start._replace(args=(start.args[0], b))
    edge = frame.define(sub(end, start), ["edge"])
    stretch = frame.define(sub(apply("wp.length", edge), _own(frame, REAL, "rest_length")), ["stretch"])
    frame.define(mul(apply("wp.normalize", edge), mul(stretch, _setting(frame, "ke"))), ["f_spring"])
    frame.sites[:0] = [(a,), (b,)]


def _energy(frame: Frame) -> None:
    speed_sq = apply("wp.length_sq", _own(frame, VEC3, "velocity"))
    frame.define(mul(mul(real(0.5), _own(frame, REAL, "mass")), speed_sq), ["kinetic"])


def _cull(frame: Frame) -> None:
    offset = frame.define(sub(_own(frame, VEC3, "position"), uniform(frame, VEC3, ["center"])), ["offset"])
    frame.define(sub(apply("wp.length", offset), _own(frame, REAL, "radius")), ["clearance"])


def _strain(frame: Frame) -> None:
    gradient = read(frame, MAT33, "deformation", frame.thread)
    stretch = mul(apply("wp.transpose", gradient), gradient)
    frame.define(mul(sub(stretch, identity(MAT33, frame.unit.style.double)), real(0.5)), ["strain"])


def _rigid_body(frame: Frame) -> None:
    site = (read_index(frame, frame.thread, "body"),) if frame.dice.chance(0.5) else frame.thread
    frame.sites.append(site)
    pose = read(frame, TRANSFORM, "pose", site)
    point = frame.define(apply("wp.transform_point", pose, _own(frame, VEC3, "local_point")), ["x_world"])
    if frame.dice.chance(0.5):
        twist = read(frame, SPATIAL, "twist", site)
        arm = frame.define(sub(point, apply("wp.transform_get_translation", pose)), ["arm"])
        swept = apply("wp.cross", apply("wp.spatial_bottom", twist), arm)
        frame.define(add(apply("wp.spatial_top", twist), swept), ["v_point"])


def _sparse(frame: Frame) -> None:
    column = read_index(frame, frame.thread, "column")
    frame.define(mul(_own(frame, REAL, "coefficient"), load(frame, REAL, (column,), ["value"])[0]), ["product"])


def _hashing(frame: Frame) -> None:
    label = read(frame, INT, "label", frame.thread)
    if frame.dice.chance(0.5):
        frame.define(apply("^", apply(UINT, label), _own(frame, UINT, "key")), ["h"])
    else:
        frame.define(add(mul(label, integer(frame.dice.pick((4, 8, 16)))), frame.thread[-1]), ["flat"])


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
