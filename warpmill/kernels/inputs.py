"""Where values come from: array cells, arguments, struct fields and constants, each declared when first needed."""

from collections.abc import Sequence

from warpmill.kernels.frame import Frame, Site
from warpmill.kernels.operators import integer, mul, real
from warpmill.kernels.spans import INDEX, INT_INPUT, REAL_INPUT, UNIT, Span
from warpmill.kernels.tree import Assign, Expr, Param, call, convert, group, node, number, word
from warpmill.kernels.types import BOOL, FLOAT16, FLOAT64, INT, INT16, INT64, QUAT, REAL, TILE, UINT, UINT8, VEC3, Type
from warpmill.kernels.vocabulary import CONSTANTS, UNIFORM_NOUNS, plural

_SPANS = {INT: INT_INPUT, UINT: Span(0, 2**32), QUAT: UNIT, BOOL: Span(0, 1), UINT8: Span(0, 255)}
_REALS = (0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.5, 0.6, 0.75, 0.8, 0.9, 1.25, 1.5, 2.0, 2.0, 2.5, 3.0)
NARROW = {REAL: (FLOAT16, FLOAT64, FLOAT64), INT: (UINT8, INT16, INT64)}


def input_span(type_: Type) -> Span:
    return _SPANS.get(type_, REAL_INPUT)


def literal(frame: Frame, type_: Type) -> Expr:
    """A number that is neither 0 nor 1, and so always does something."""
    dice, constants = frame.dice, frame.unit.constants
    if type_ is not REAL:
        return number(dice.between(2, 9), type_)
    if not dice.chance(0.08):
        return real(dice.pick(_REALS))
    known = [name for name, value in constants.items() if value.type is REAL]
    if known and dice.chance(0.5):
        name = dice.pick(known)
        return Expr("name", name, (), REAL, constants[name].span)
    return constant(frame, real(dice.pick(_REALS)), frame.unit.words(CONSTANTS[REAL]))


def constant(frame: Frame, value: Expr, names: Sequence[str]) -> Expr:
    name = frame.unit.global_name(names)
    frame.unit.constants[name] = value
    return Expr("name", name, (), value.type, value.span)


def receive(frame: Frame, argument: Expr) -> Expr:
    """Pass a value of the caller's into a helper."""
    own = [argument.text] if argument.form in ("name", "member") and argument.text.islower() else []
    name = frame.name(own if argument.type in frame.unit.structs else [*own, *frame.unit.nouns(argument.type)])
    frame.inputs.append(Param(name, argument.type))
    frame.arguments.append(argument)
    return frame.variable(name, argument)


def parameter(frame: Frame, type_: Type, nouns: Sequence[str], span: Span) -> Expr:
    """A new argument of the kernel, or a new field of its settings struct."""
    if frame.caller is not None:
        if frame.settings is None and frame.caller.settings is not None:
            frame.settings = receive(frame, frame.caller.settings)
        if frame.settings is None:
            return receive(frame, parameter(frame.caller, type_, nouns, span))
    name = frame.name(nouns)
    if frame.settings is not None:
        return field(frame, frame.settings, name, type_)._replace(span=span)
    frame.inputs.append(Param(name, type_))
    return Expr("name", name, (), type_, span)


def field(frame: Frame, struct: Expr, name: str, type_: Type) -> Expr:
    fields = frame.unit.structs[struct.type]
    while any(known.name == name for known in fields):
        name += "_alt"
    fields.append(Param(name, type_))
    return node("member", name, (struct,), type_, input_span(type_))


def uniform(frame: Frame, type_: Type, nouns: Sequence[str] = ()) -> Expr:
    """A value that is the same in every thread."""
    unit = frame.unit
    if frame.caller is not None and unit.tile_shape:
        # A function mapped over tiles takes their cells and nothing else.
        return literal(frame, type_)
    known = [value for value in frame.uniforms if value.type is type_ and value.text not in frame.spent]
    if known and not nouns and (crowded(frame) or frame.dice.chance(0.3)):
        value = frame.dice.pick(known)
    else:
        words = unit.theme.settings if type_ is REAL else UNIFORM_NOUNS.get(type_)
        more = unit.words(words) if words else unit.nouns(type_)
        value = parameter(frame, type_, [*nouns, *more], input_span(type_))
        frame.uniforms.append(value)
    frame.spent.add(value.text)
    return value


def crowded(frame: Frame) -> bool:
    return len(frame.inputs) >= (frame.unit.size.params if frame.caller is None else 3)


def new_array(frame: Frame, type_: Type, rank: int, names: Sequence[str]) -> Param:
    if frame.caller is not None:
        outer = new_array(frame.caller, type_, rank, names)
        frame.arguments.append(word(outer.name))
        names = [outer.name]
    array = Param(frame.name(names), type_, rank)
    frame.inputs.append(array)
    return array


def cell(array: Param, site: Site, span: Span | None = None) -> Expr:
    value = node("index", "", (word(array.name), *site), array.type, span or input_span(array.type))
    key = frozenset((array.name + repr([(index.text, [arg.text for arg in index.args]) for index in site]),))
    return value._replace(roots=key, levers=key)


def extent(array: Param, axis: int) -> Expr:
    shape = node("member", "shape", (word(array.name),), INT)
    return node("index", "", (shape, integer(axis)), INT, INDEX)


def shared_array(frame: Frame, type_: Type, site: Site, nouns: Sequence[str] = (), fresh: bool = False) -> Param:
    """A read-only array whose cell at `site` no variable or operand holds yet."""
    held = frame.spent.union(*[value.roots for value in frame.values.values() if value.type is type_])
    known = [
        array
        for array in frame.arrays
        if array.type is type_ and array.rank == len(site) and not cell(array, site).roots & held
    ]
    if known and not (fresh or nouns) and (crowded(frame) or frame.dice.chance(0.5)):
        return frame.dice.pick(known)
    logical = next((wide for wide, narrow in NARROW.items() if type_ in narrow), type_)
    used = frame.arrays.values()
    candidates = [*nouns, *frame.unit.nouns(logical)]
    noun = next((noun for noun in candidates if noun not in used), candidates[0])
    array = new_array(frame, type_, len(site), [plural(noun), f"prev_{plural(noun)}", f"ref_{plural(noun)}"])
    frame.arrays[array] = noun
    return array


def load(
    frame: Frame, type_: Type, site: Site | None = None, nouns: Sequence[str] = (), fresh: bool = False
) -> tuple[Expr, str]:
    """A cell of an input array, and the noun for it. Without a site, the innermost is likeliest."""
    dice = frame.dice
    if site is None:
        site = frame.sites[-1] if dice.chance(0.6) else dice.pick(frame.sites)
    stored = type_
    if type_ is TILE:
        stored = REAL
    elif type_ in NARROW and frame.unit.narrow_storage and not frame.unit.style.double and dice.chance(0.4):
        stored = dice.pick(NARROW[type_])
    array = shared_array(frame, stored, site, nouns, fresh)
    value = cell(array, site, INT_INPUT if stored in (INT16, INT64) else None)
    frame.spent |= value.roots
    if type_ is TILE:
        shape, offset = group(*frame.unit.tile_shape), tile_offset(frame, site)
        tile = call("wp.tile_load", word(array.name), type_=TILE, span=REAL_INPUT, shape=shape, offset=offset)
        return tile._replace(roots=value.roots), frame.arrays[array] + "_tile"
    if stored is not type_:
        value = convert(value, type_)._replace(levers=value.levers)
    return value, frame.arrays[array]


def tile_offset(frame: Frame, site: Site) -> Expr:
    return group(*[mul(index, length) for index, length in zip(site, frame.unit.tile_shape, strict=True)])


def read(frame: Frame, type_: Type, noun: str = "", site: Site | None = None, fresh: bool = False) -> Expr:
    """Load a cell into a variable."""
    value, noun = load(frame, type_, site, [noun] if noun else (), fresh)
    spent = frame.spent
    variable = frame.define(value, _cell_names(frame, noun, value))
    frame.spent = spent | {variable.text}
    return variable


def _cell_names(frame: Frame, noun: str, value: Expr) -> list[str]:
    index = value.args[-1] if value.form == "index" else None
    if index is not None and index.form == "name" and index not in frame.thread:
        return [f"{index.text}_{noun}" if len(index.text) > 1 else f"{noun}_{index.text}", noun]
    return [noun, f"cur_{noun}", f"own_{noun}"]


def read_index(frame: Frame, site: Site, noun: str = "") -> Expr:
    """Load from an index array, whose cells are in bounds for every array."""
    noun = frame.name([noun] if noun else frame.unit.words(frame.unit.theme.items))
    array = new_array(frame, INT, len(site), [f"{noun}_{frame.dice.pick(('ids', 'indices', 'index'))}"])
    value = cell(array, site, INDEX)
    variable = frame.variable(noun, value)
    frame.emit(Assign(variable, "=", value))
    return variable


def axis_vector(frame: Frame) -> Expr:
    axis = frame.dice.between(0, 2)
    return node("new", "", tuple(real(n == axis) for n in range(3)), VEC3, UNIT)
