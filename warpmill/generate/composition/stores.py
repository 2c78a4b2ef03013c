"""Storing a quantity that nothing uses. Every write is to the thread's own cell or is atomic, so nothing races."""

from collections.abc import Sequence
from dataclasses import replace

from warpmill.generate.composition.composer import Composer
from warpmill.generate.composition.declarations import add_field, declare, new_struct, output_names
from warpmill.generate.composition.loads import MAX_RANK, cell, is_given, load, stored_as
from warpmill.generate.composition.wording import plural, without_width
from warpmill.generate.recipes.model import Quantity, describes
from warpmill.generate.tree import Assign, Branch, Do, Expr, Param, literal, plain
from warpmill.generate.types import INT, Type, tensor

# By atomic: the word for its result in names.
_JOINED = {"add": "total", "sub": "net", "min": "min", "max": "max", "or": "any", "and": "all", "xor": "parity"}
# The words for docstrings, which must be more exact than those for names.
_DESCRIBED = _JOINED | {"sub": "negated total"} | {op: f"bitwise {op.upper()} of the" for op in ("or", "and", "xor")}


def _output(composer: Composer, quantity: Quantity, type_: Type, more_axes: int = 0, indexed: bool = False) -> Expr:
    like = Param("", type_, len(composer.thread) + more_axes, indexed)
    return declare(composer, "outputs", output_names(composer, composer.noun(quantity.key)), like, quantity.description)


def _atomics(composer: Composer, quantity: Quantity, type_: Type) -> list[str]:
    """List the atomics that can store a quantity. Warp's adjoint of a float min or max credits every tied thread."""
    extremes = ["min", "max"] if type_.kind != "mat" and not (type_.is_float and composer.style.backward) else []
    bits = ["or", "and", "xor"] if describes("integer scalar", type_) else []
    options = {"sum": ["add", "sub"], "any": ["add", "sub", *extremes, *bits]}.get(quantity.joined_by)
    names = options or [name for name in extremes if name == quantity.joined_by]
    return names if describes("atomic", type_) and "atomic" not in composer.barred else []


def _scatter(composer: Composer, quantity: Quantity, value: Expr) -> None:
    """Store atomically, to one cell for the whole world or to the cell of a group that several threads share."""
    name = composer.choose("atomic", _atomics(composer, quantity, value.type))
    noun, site = composer.noun(quantity.key), composer.batch or (literal(0, INT),)
    names, description = [f"{_JOINED[name]}_{noun}", f"{noun}_{_JOINED[name]}"], f"over all {plural(composer.subject)}"
    if composer.chance("atomic_is_scattered"):
        group = composer.choose("groups")
        key = f"{group}_index"
        composer.quantities[key] = Quantity(
            key=key, type=INT, nouns=(group,), description=f"{group} index", is_index=True
        )
        index = composer.scope.values.get(key) or load(composer, composer.quantities[key], None, is_named=True)
        composer.scope.values[key], site = index, (*composer.batch, index)
        names, description = [f"{group}_{noun}" if name == "add" else f"{group}_{names[0]}", *names], f"of each {group}"
        composer.traits |= {"gather_scatter"} if "gather" in composer.traits else set()
    like = Param("", value.type, len(site))
    array = declare(composer, "outputs", names, like, f"{_DESCRIBED[name]} {quantity.description} {description}")
    composer.emit(Do(plain("call", f"wp.atomic_{name}", array, *site, value)))
    composer.traits.add("atomic")


def _ways(composer: Composer, quantity: Quantity, value: Expr, is_last: bool) -> list[str]:
    """List the ways in which this kernel may store the value."""
    type_, forward_only = value.type, not composer.style.backward
    storage = composer.storage.get(quantity.key)
    is_own = storage is not None and storage.cell is type_ and storage.layout == "plain" and not storage.is_shared
    is_short = type_.kind == "vec" and type_.components <= 4 and not composer.is_small
    branches = "if" not in composer.barred
    wanted = {
        "plain": True,
        "added": quantity.joined_by == "sum" and bool(_atomics(composer, quantity, type_)),
        "atomic": bool(_atomics(composer, quantity, type_)),
        # An adjoint would read the new value where it needs the old one.
        "in_place": forward_only and is_last and is_own,
        "converted": composer.habit("converts_storage") and type_.kind != "other",
        "columns": is_short and len(composer.thread) < MAX_RANK and composer.habit("flat_arrays"),
        "optional": branches and composer.habit("optional_arrays"),
        "indexed": forward_only and composer.habit("indexed_arrays") and type_.kind != "other",
        "field": forward_only and composer.habit("arrays_of_structs"),
    }
    return [way for way, applies in wanted.items() if applies]


def store(composer: Composer, key: str, is_last: bool) -> None:
    """Store a quantity's value in an output. `is_last` says that no further step will follow."""
    quantity, value, site = composer.as_computed(key), composer.take(key), composer.thread
    assert value is not None
    way, type_ = composer.choose("store", _ways(composer, quantity, value, is_last)), value.type
    composer.stored.append(quantity)
    composer.writes_every_cell &= way not in ("atomic", "optional")
    if way not in ("columns", "optional") and (composer.is_small or composer.chance("stores_an_expression")):
        # Another integer type may not hold the value that a comment describes.
        may_be_cut = way == "converted" and "int" in type_.scalar
        value = composer.inlined_for_change(value) if may_be_cut else composer.inlined(value)
    elif is_last and len(composer.stored) == 1:
        composer.paragraph()
    match way:
        case "atomic":
            _scatter(composer, quantity, value)
        case "in_place":
            composer.emit(Assign(cell(composer.storage[key].array, site, type_), "=", value))
        case "columns":
            scalar = tensor("scalar", type_.scalar, ())
            array = _output(composer, quantity, scalar, more_axes=1)
            for index in (literal(n, INT) for n in range(type_.components)):
                composer.emit(Assign(cell(array, (*site, index), scalar), "=", cell(value, (index,), scalar)))
        case "optional":
            array = _output(composer, quantity, type_)
            with composer.nested() as body:
                composer.emit(Assign(cell(array, site, type_), "=", value))
            composer.emit(Branch(((is_given(composer, array), tuple(body)),)))
        case "field":
            array = _records(composer)
            field = add_field(composer, array.type, composer.nouns(key), Param("", type_))
            composer.emit(Assign(plain("member", field, cell(array, site, array.type)), "=", value))
        case _:
            if way == "converted" and (held := stored_as(composer, type_)) is not type_:
                value = plain("new", "", value, type_=held)
                quantity = replace(quantity, description=without_width(quantity.description))
            array = _output(composer, quantity, value.type, indexed=way == "indexed")
            composer.emit(Assign(cell(array, site, value.type), "+=" if way == "added" else "=", value))


def _records(composer: Composer) -> Expr:
    """Return the output array of structs, which is declared on first use."""
    if "results" not in composer.structs:
        struct = new_struct(composer, [f"{composer.subject}_{composer.choose('result_struct')}"])
        like = Param("", struct, len(composer.thread))
        names = output_names(composer, "result")
        composer.structs["results"] = declare(composer, "outputs", names, like, f"results of each {composer.subject}")
    return composer.structs["results"]


def store_together(composer: Composer, keys: Sequence[str]) -> None:
    """Store several quantities as the fields of one struct, which no other statement may write."""
    array = _records(composer)
    is_all = not (composer.stored or composer.writers)
    composer.paragraph("Pack the results.", f"Write {'all' if is_all else 'the remaining'} results at once.")
    record = composer.assign(["result", "record", "entry"], plain("new", "", type_=array.type))
    for key in keys:
        value = composer.take(key)
        assert value is not None
        field = add_field(composer, array.type, composer.nouns(key), Param("", value.type))
        composer.emit(Assign(plain("member", field, record), "=", value))
        composer.stored.append(composer.as_computed(key))
    composer.emit(Assign(cell(array, composer.thread, array.type), "=", record))
