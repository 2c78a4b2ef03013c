"""Moves that declare and use structs."""

from warpmill.kernels import inputs
from warpmill.kernels.expressions import expression, operand
from warpmill.kernels.frame import Frame
from warpmill.kernels.operators import mul
from warpmill.kernels.outputs import new_output
from warpmill.kernels.tree import Assign, Expr, Param, node
from warpmill.kernels.types import REAL, VEC3, Type
from warpmill.kernels.vocabulary import SETTINGS_STRUCTS, plural


def _declare(frame: Frame, names: str) -> Type:
    struct = Type(frame.unit.global_name(frame.unit.words(names)))
    frame.unit.structs[struct] = []
    return struct


def _field_types(frame: Frame, room: int) -> list[Type]:
    return [frame.dice.weighted(frame.types) for _ in range(frame.dice.between(2, max(2, min(room, 4))))]


def _offer_field(frame: Frame, value: Expr) -> None:
    key = f"{value.args[0].text}.{value.text}"
    frame.offer(key, value._replace(reads=frozenset((key,))))


def struct_param(frame: Frame, _room: int) -> bool:
    """From here on, uniform inputs are fields of one argument."""
    if frame.settings is not None or frame.caller is not None:
        return False
    struct = _declare(frame, SETTINGS_STRUCTS)
    name = frame.name([struct.single.lower()])
    frame.inputs.append(Param(name, struct))
    frame.settings = Expr("name", name, (), struct)
    frame.uniforms = []
    frame.define(mul(operand(frame, frame.dice.pick((REAL, VEC3)), 2), inputs.uniform(frame, REAL)))
    return True


def struct_array(frame: Frame, room: int) -> bool:
    if not frame.sites:
        return False
    struct, site = _declare(frame, frame.unit.theme.structs), frame.sites[-1]
    noun = struct.single.lower()
    item = frame.bind(inputs.cell(inputs.new_array(frame, struct, len(site), [plural(noun)]), site), [noun, "item"])
    for type_ in _field_types(frame, room):
        value = inputs.field(frame, item, frame.unit.nouns(type_)[0], type_)
        root = frozenset((f"{item.text}.{value.text}",))
        _offer_field(frame, value._replace(roots=root, levers=root))
    return True


def struct_local(frame: Frame, room: int) -> bool:
    if room < 3:
        return False
    struct = _declare(frame, frame.unit.theme.structs)
    item = frame.bind(node("new", "", (), struct), [struct.single.lower(), "item"])
    fields = []
    for type_ in _field_types(frame, room - 2):
        value = expression(frame, type_, 2)
        target = inputs.field(frame, item, frame.unit.nouns(type_, derived=True)[0], type_)
        frame.emit(Assign(target, "=", value))
        fields.append(target._replace(span=value.span, roots=value.roots))
    if frame.caller is None and not frame.in_loop and frame.dice.chance(0.3):
        array = new_output(frame, struct, len(frame.thread), [f"{plural(item.text)}_out"])
        frame.emit(Assign(inputs.cell(array, frame.thread), "=", item))
    else:
        for value in fields:
            _offer_field(frame, value)
    return True
