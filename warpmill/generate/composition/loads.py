"""Reading a quantity that no recipe computes, from memory laid out in one of the ways that real code uses."""

from collections.abc import Sequence

from warpmill.generate.composition.composer import Composer, Site, Storage
from warpmill.generate.composition.declarations import add_field, array_names, declare, new_struct, parameter
from warpmill.generate.composition.wording import owned_by, plural, without_width
from warpmill.generate.recipes.model import THREAD, Quantity
from warpmill.generate.tree import VIEW, Assign, Branch, Expr, Param, infix, literal, plain, type_value
from warpmill.generate.types import BOOL, INT, REAL, Type, tensor

MAX_RANK = 4
# The largest value that may be read one number at a time.
_MOST_COMPONENTS = 9


def cell(array: Expr, site: Site, type_: Type) -> Expr:
    return plain("index", "", array, *site, type_=type_)


def extent(composer: Composer, array: Expr, axis: int) -> Expr:
    """Build the length of one of an array's axes."""
    if not axis and composer.habit("uses_len"):
        return plain("call", "len", array, type_=INT)
    return plain("index", "", plain("member", "shape", array), literal(axis, INT), type_=INT)


def neutral(composer: Composer, type_: Type) -> Expr:
    """Build zero, or the identity rotation, in a form that Warp lets a loop change."""
    if type_.kind in ("quat", "transform"):
        is_usual = type_.dtype(composer.style.precision) == "float32"
        dtype = [plain("keyword", "dtype", type_value(tensor("scalar", type_.scalar, ())))] * (not is_usual)
        return plain("call", f"wp.{type_.kind}_identity", *dtype, type_=type_)
    is_empty = type_.kind == "other" or (type_.kind != "scalar" and composer.habit("empty_constructors"))
    return plain("new", "", *[literal(0, type_)] * (not is_empty), type_=type_)


def stored_as(composer: Composer, type_: Type) -> Type:
    """Choose another precision or width to store a type in. The kernel converts from or to it."""
    if type_.kind in ("quat", "transform") or type_ is BOOL:
        return INT if type_ is BOOL else type_
    if not type_.is_float:
        return type_.of(composer.choose("stored_integers"))
    # A gradient that passes through float16 is mostly rounding error.
    return type_.of(composer.choose("stored_floats", ("float32", "float64") if composer.style.backward else None))


def setting(composer: Composer, names: Sequence[str], type_: Type, description: str) -> Expr:
    """Declare a value that all threads of a launch, or of one world, share."""
    if composer.habit("settings_in_arrays") and composer.chance("setting_is_a_cell") and not composer.domain.is_tiled:
        array = declare(composer, "model", names, Param("", type_, 1), description)
        return cell(array, composer.batch[:1] or (literal(0, INT),), type_)
    if type_ is REAL:
        composer.traits.add("scalar_argument")
    return declare(composer, "settings", names, Param("", type_), description)


def _layouts(composer: Composer, type_: Type, rank: int) -> list[str]:
    """List the ways in which this kernel may lay out an array of the type."""
    if type_.kind == "other":
        return ["plain"]
    is_short = type_.kind in ("vec", "quat", "mat") and type_.components <= _MOST_COMPONENTS
    wanted = {
        "plain": True,
        "record": composer.habit("arrays_of_structs"),
        "converted": composer.habit("converts_storage"),
        "columns": is_short and rank < MAX_RANK and composer.habit("flat_arrays"),
        "interleaved": is_short and composer.domain.axes == 1 and composer.habit("flat_arrays"),
        "indexed": not composer.style.backward and composer.habit("indexed_arrays"),
    }
    return [layout for layout, applies in wanted.items() if applies]


def _new_storage(composer: Composer, quantity: Quantity) -> Storage:
    """Choose a layout for a quantity's array, and declare the array."""
    type_, is_own = composer.type_of(quantity.type), quantity.owner == THREAD
    is_batched = is_own or composer.chance("model_is_batched")
    rank = len(composer.batch) * is_batched + (composer.domain.axes if is_own else 1)
    layout = composer.choose("layout", _layouts(composer, type_, rank))
    if layout == "record":
        key = f"record/{quantity.owner}/{rank}"
        if key not in composer.structs:
            noun = composer.subject if is_own else composer.noun(quantity.owner)
            struct = new_struct(composer, [noun, f"{noun}_data"])
            names, like = [plural(noun), f"{noun}_data"], Param("", struct, rank)
            composer.structs[key] = declare(composer, "state", names, like, f"data of each {noun}")
        array = composer.structs[key]
        field = add_field(composer, array.type, composer.nouns(quantity.key), Param("", type_))
        return Storage(array=array, layout=layout, cell=type_, is_batched=is_batched, field=field)
    held = type_
    if layout in ("columns", "interleaved"):
        held = tensor("scalar", type_.scalar, ())
    elif layout == "converted":
        held = stored_as(composer, type_)
    like = Param("", held, rank + (layout == "columns"), indexed=layout == "indexed")
    description = quantity.description if held.scalar == type_.scalar else without_width(quantity.description)
    array = declare(composer, "state" if is_own else "model", array_names(composer, quantity), like, description)
    return Storage(array=array, layout=layout, cell=held, is_batched=is_batched)


def _read(composer: Composer, storage: Storage, site: Site, type_: Type) -> Expr:
    array, count = storage.array, type_.components
    match storage.layout:
        case "record":
            item = cell(array, site, array.type)
            if site == composer.thread and composer.habit("names_records"):
                if (key := f"record/{array.text}") not in composer.scope.values:
                    composer.scope.values[key] = composer.assign([composer.subject, "item", "entry"], item)
                item = composer.scope.values[key]
            return plain("member", storage.field, item, type_=type_)
        case "columns":
            parts = [cell(array, (*site, literal(n, INT)), storage.cell) for n in range(count)]
        case "interleaved":
            first = infix(literal(count, INT), "*", site[-1])
            parts = [cell(array, (*site[:-1], infix(first, "+", literal(n, INT))), storage.cell) for n in range(count)]
        case "converted" if type_ is BOOL:
            return infix(cell(array, site, INT), "!=", literal(0, INT), BOOL)
        case "converted":
            parts = [cell(array, site, storage.cell)]
        case _:
            return cell(array, site, type_)
    return plain("new", "", *parts, type_=type_)


def is_given(composer: Composer, array: Expr) -> Expr:
    """Build the test of whether the caller passed an optional array."""
    is_null_test = not composer.chance("tests_length_not_null")
    test = array if is_null_test else infix(extent(composer, array, 0), ">", literal(0, INT))
    # A struct's field may have the same name as a parameter.
    if array.form == "name":
        composer.presence_tests.append((test, array.text))
    return test


def _optional(composer: Composer, quantity: Quantity, storage: Storage, value: Expr) -> Expr:
    """Read from an array that the caller may leave out, with a neutral value as the fallback."""
    present = is_given(composer, storage.array)
    if composer.chance("optional_is_an_expression"):
        choice = plain("choice", "", present, value, neutral(composer, value.type), type_=value.type)
        return composer.assign(composer.nouns(quantity.key), choice)
    variable = composer.assign(composer.nouns(quantity.key), neutral(composer, value.type))
    with composer.nested() as body:
        composer.emit(Assign(variable, "=", value))
    composer.emit(Branch(((present, tuple(body)),)))
    return variable


def load(composer: Composer, quantity: Quantity, index: Expr | None, is_named: bool) -> Expr:
    """Read a quantity from its array: at `index` if an item owns it, or else at the thread's own cell."""
    type_, key = composer.type_of(quantity.type), quantity.like or quantity.key
    if key not in composer.storage:
        composer.storage[key] = _new_storage(composer, composer.quantities[key])
    storage = composer.storage[key]
    storage.is_shared |= index is not None
    site = composer.thread if index is None else (*(composer.batch if storage.is_batched else ()), index)
    if index is not None:
        composer.traits.add("gather")
    is_plain = storage.layout == "plain" and not (quantity.is_index or quantity.like)
    has_worlds = bool(composer.batch) and storage.is_batched
    if is_plain and has_worlds and composer.habit("broadcasts") and composer.chance("array_is_broadcast"):
        # Wrap the world's index, so that an array with one row can serve every world.
        site, storage.is_shared = (infix(site[0], "%", extent(composer, storage.array, 0)), *site[1:]), True
    value = _read(composer, storage, site, type_)
    may_be_absent = quantity.joined_by in ("sum", "any") or quantity.owner != THREAD
    may_be_optional = is_plain and may_be_absent and "if" not in composer.barred
    if may_be_optional and composer.habit("optional_arrays") and composer.chance("array_is_optional"):
        return _optional(composer, quantity, storage, value)
    is_castable = type_.kind == "scalar" and storage.layout == "plain"
    if is_castable and composer.habit("casts_loads") and composer.chance("load_is_cast"):
        value = plain("new", "", value, type_=type_)
    if not is_named:
        return value
    owner = [] if index is None or quantity.like else [owned_by(quantity.owner, composer.noun(quantity.key))]
    variable = composer.assign([composer.noun(quantity.key), *owner, *composer.nouns(quantity.key)], value)
    composer.loads.append(composer.scope.body[-1])
    return variable


def recipe_array(composer: Composer, name: str, like: Param, is_written: bool, is_own: bool) -> Expr:
    """Declare an array that a recipe indexes by itself. In a batch, return this world's part if it has one."""
    key = f"{name}/{like.type.name}/{like.type.scalar}/{like.rank}"
    if is_written or key not in composer.recipe_arrays:
        has_room = like.rank + len(composer.batch) <= MAX_RANK
        is_batched = is_written or (has_room and (is_own or composer.chance("model_is_batched")))
        leading = composer.batch if is_batched else ()
        names = [name, f"{name}_out" if is_written else f"{name}_in", f"{composer.subject}_{name}"]
        like, described = like._replace(rank=like.rank + len(leading)), name.removesuffix("_out").replace("_", " ")
        if composer.domain.is_tiled:
            array = parameter(composer, names, like, described, is_written)
        else:
            array = declare(composer, "outputs" if is_written else "model", names, like, described)
        composer.recipe_arrays[key] = array, leading
    array, leading = composer.recipe_arrays.pop(key) if is_written else composer.recipe_arrays[key]
    if not leading:
        return array._replace(type=like.type)
    if not composer.habit("names_views"):
        return cell(array, leading, like.type)._replace(text=VIEW)
    if is_written or key not in composer.scope.values:
        view = composer.names.fresh_or_prefixed([f"local_{name}", f"{name}_view"])
        composer.scope.values[key] = plain("name", view, type_=like.type)
        composer.emit(Assign(composer.scope.values[key], "=", cell(array, leading, like.type)))
    return composer.scope.values.pop(key) if is_written else composer.scope.values[key]
