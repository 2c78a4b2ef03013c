"""Where values come from: array cells, arguments, struct fields and constants, each declared when first needed."""

from collections.abc import Sequence

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.builders.scope import Site
from warpmill.generate.operands.operators import integer, mul, real
from warpmill.generate.policies.vocabulary import CONSTANTS, UNIFORM_NOUNS, plural
from warpmill.generate.tree.intervals import INDEX, INT_INPUT, REAL_INPUT, UNIT, Interval
from warpmill.generate.tree.nodes import Assign, Expr, Param, call, convert, group, node, number, word
from warpmill.generate.tree.types import (
    BOOL,
    FLOAT16,
    FLOAT64,
    INT,
    INT16,
    INT64,
    QUAT,
    REAL,
    TILE,
    UINT,
    UINT8,
    VEC3,
    Type,
)

_INTERVALS = {INT: INT_INPUT, UINT: Interval(0, 2**32), QUAT: UNIT, BOOL: Interval(0, 1), UINT8: Interval(0, 255)}
_REALS = (0.1, 0.2, 0.25, 0.3, 0.4, 0.5, 0.5, 0.6, 0.75, 0.8, 0.9, 1.25, 1.5, 2.0, 2.0, 2.5, 3.0)
NARROW = {REAL: (FLOAT16, FLOAT64, FLOAT64), INT: (UINT8, INT16, INT64)}


def input_interval(type_: Type) -> Interval:
    return _INTERVALS.get(type_, REAL_INPUT)


def literal(builder: FunctionBuilder, type_: Type) -> Expr:
    """A number that is neither 0 nor 1, and so always does something."""
    rng, constants = builder.rng, builder.program.constants
    if type_ is not REAL:
        return number(rng.between(2, 9), type_)
    if not builder.chance("literal_is_a_constant"):
        return real(rng.pick(_REALS))
    known = [name for name, value in constants.items() if value.type is REAL]
    if known and builder.chance("constant_is_reused"):
        name = rng.pick(known)
        return Expr("name", name, (), REAL, constants[name].interval)
    return constant(builder, real(rng.pick(_REALS)), builder.program.words(CONSTANTS[REAL]))


def constant(builder: FunctionBuilder, value: Expr, names: Sequence[str]) -> Expr:
    name = builder.program.names.fresh(names)
    builder.program.constants[name] = value
    return Expr("name", name, (), value.type, value.interval)


def receive(builder: FunctionBuilder, argument: Expr) -> Expr:
    """Pass a value of the caller's into a helper."""
    own = [argument.text] if argument.form in ("name", "member") and argument.text.islower() else []
    name = builder.names.fresh(
        own if argument.type in builder.program.structs else [*own, *builder.program.nouns(argument.type)]
    )
    builder.inputs.append(Param(name, argument.type))
    builder.arguments.append(argument)
    return builder.variable(name, argument)


def parameter(builder: FunctionBuilder, type_: Type, nouns: Sequence[str], interval: Interval) -> Expr:
    """A new argument of the kernel, or a new field of its settings struct."""
    if builder.caller is not None:
        if builder.settings is None and builder.caller.settings is not None:
            builder.settings = receive(builder, builder.caller.settings)
        if builder.settings is None:
            return receive(builder, parameter(builder.caller, type_, nouns, interval))
    name = builder.names.fresh(nouns)
    if builder.settings is not None:
        return field(builder, builder.settings, name, type_)._replace(interval=interval)
    builder.inputs.append(Param(name, type_))
    return Expr("name", name, (), type_, interval)


def field(builder: FunctionBuilder, struct: Expr, name: str, type_: Type) -> Expr:
    fields = builder.program.structs[struct.type]
    while any(known.name == name for known in fields):
        name += "_alt"
    fields.append(Param(name, type_))
    return node("member", name, (struct,), type_, input_interval(type_))


def uniform(builder: FunctionBuilder, type_: Type, nouns: Sequence[str] = ()) -> Expr:
    """A value that is the same in every thread."""
    program = builder.program
    if builder.caller is not None and program.tile_shape:
        # A function mapped over tiles takes their cells and nothing else.
        return literal(builder, type_)
    known = [value for value in builder.uniforms if value.type is type_ and value.text not in builder.spent]
    if known and not nouns and (crowded(builder) or builder.chance("uniform_is_reused")):
        value = builder.rng.pick(known)
    else:
        words = program.theme.settings if type_ is REAL else UNIFORM_NOUNS.get(type_)
        more = program.words(words) if words else program.nouns(type_)
        value = parameter(builder, type_, [*nouns, *more], input_interval(type_))
        builder.uniforms.append(value)
    builder.spent.add(value.text)
    return value


def crowded(builder: FunctionBuilder) -> bool:
    return len(builder.inputs) >= (builder.program.size.params if builder.caller is None else 3)


def new_array(builder: FunctionBuilder, type_: Type, rank: int, names: Sequence[str]) -> Param:
    if builder.caller is not None:
        outer = new_array(builder.caller, type_, rank, names)
        builder.arguments.append(word(outer.name))
        names = [outer.name]
    array = Param(builder.names.fresh(names), type_, rank)
    builder.inputs.append(array)
    return array


def cell(array: Param, site: Site, interval: Interval | None = None) -> Expr:
    value = node("index", "", (word(array.name), *site), array.type, interval or input_interval(array.type))
    key = frozenset((array.name + repr([(index.text, [arg.text for arg in index.args]) for index in site]),))
    return value._replace(dependencies=key, sign_inputs=key)


def extent(array: Param, axis: int) -> Expr:
    shape = node("member", "shape", (word(array.name),), INT)
    return node("index", "", (shape, integer(axis)), INT, INDEX)


def shared_array(
    builder: FunctionBuilder, type_: Type, site: Site, nouns: Sequence[str] = (), fresh: bool = False
) -> Param:
    """A read-only array whose cell at `site` no variable or operand holds yet."""
    held = builder.spent.union(*[value.dependencies for value in builder.scope.values.values() if value.type is type_])
    known = [
        array
        for array in builder.arrays
        if array.type is type_ and array.rank == len(site) and not cell(array, site).dependencies & held
    ]
    if known and not (fresh or nouns) and (crowded(builder) or builder.chance("array_is_reused")):
        return builder.rng.pick(known)
    logical = next((wide for wide, narrow in NARROW.items() if type_ in narrow), type_)
    used = builder.arrays.values()
    candidates = [*nouns, *builder.program.nouns(logical)]
    noun = next((noun for noun in candidates if noun not in used), candidates[0])
    array = new_array(builder, type_, len(site), [plural(noun), f"prev_{plural(noun)}", f"ref_{plural(noun)}"])
    builder.arrays[array] = noun
    return array


def load(
    builder: FunctionBuilder, type_: Type, site: Site | None = None, nouns: Sequence[str] = (), fresh: bool = False
) -> tuple[Expr, str]:
    """A cell of an input array, and the noun for it. Without a site, the innermost is likeliest."""
    rng = builder.rng
    if site is None:
        site = builder.scope.sites[-1] if builder.chance("load_at_innermost_site") else rng.pick(builder.scope.sites)
    stored = type_
    if type_ is TILE:
        stored = REAL
    elif (
        type_ in NARROW
        and builder.program.narrow_storage
        and not builder.program.style.double
        and builder.chance("load_is_narrow")
    ):
        stored = rng.pick(NARROW[type_])
    array = shared_array(builder, stored, site, nouns, fresh)
    value = cell(array, site, INT_INPUT if stored in (INT16, INT64) else None)
    builder.spent |= value.dependencies
    if type_ is TILE:
        shape, offset = group(*builder.program.tile_shape), tile_offset(builder, site)
        tile = call("wp.tile_load", word(array.name), type_=TILE, interval=REAL_INPUT, shape=shape, offset=offset)
        return tile._replace(dependencies=value.dependencies), builder.arrays[array] + "_tile"
    if stored is not type_:
        value = convert(value, type_)._replace(sign_inputs=value.sign_inputs)
    return value, builder.arrays[array]


def tile_offset(builder: FunctionBuilder, site: Site) -> Expr:
    return group(*[mul(index, length) for index, length in zip(site, builder.program.tile_shape, strict=True)])


def read(builder: FunctionBuilder, type_: Type, noun: str = "", site: Site | None = None, fresh: bool = False) -> Expr:
    """Load a cell into a variable."""
    value, noun = load(builder, type_, site, [noun] if noun else (), fresh)
    spent = builder.spent
    variable = builder.define(value, _cell_names(builder, noun, value))
    builder.spent = spent | {variable.text}
    return variable


def _cell_names(builder: FunctionBuilder, noun: str, value: Expr) -> list[str]:
    index = value.args[-1] if value.form == "index" else None
    if index is not None and index.form == "name" and index not in builder.thread:
        return [f"{index.text}_{noun}" if len(index.text) > 1 else f"{noun}_{index.text}", noun]
    return [noun, f"cur_{noun}", f"own_{noun}"]


def read_index(builder: FunctionBuilder, site: Site, noun: str = "") -> Expr:
    """Load from an index array, whose cells are in bounds for every array."""
    noun = builder.names.fresh([noun] if noun else builder.program.words(builder.program.theme.items))
    array = new_array(builder, INT, len(site), [f"{noun}_{builder.rng.pick(('ids', 'indices', 'index'))}"])
    value = cell(array, site, INDEX)
    variable = builder.variable(noun, value)
    builder.emit(Assign(variable, "=", value))
    return variable


def axis_vector(builder: FunctionBuilder) -> Expr:
    axis = builder.rng.between(0, 2)
    return node("new", "", tuple(real(n == axis) for n in range(3)), VEC3, UNIT)
