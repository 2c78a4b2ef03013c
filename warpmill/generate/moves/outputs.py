"""Writing results. Each write has an array of its own, and is to the thread's own cell or atomic: nothing can race."""

from collections.abc import Sequence

from warpmill.generate.builders.function import FunctionBuilder
from warpmill.generate.builders.scope import Site
from warpmill.generate.operands import inputs
from warpmill.generate.operands.expressions import expression, fit, spend
from warpmill.generate.operands.folding import SINKS, fold, sink_type
from warpmill.generate.operands.operators import add, apply, integer, mul
from warpmill.generate.policies.catalogue import Need
from warpmill.generate.policies.vocabulary import plural
from warpmill.generate.tree.intervals import Interval
from warpmill.generate.tree.nodes import Assign, Do, Expr, Param, call, convert, word
from warpmill.generate.tree.types import FLOAT16, FLOAT64, INT, INT64, LINEAR, REAL, TILE, UINT, UINT8, Type

_ATOMICS = {
    REAL: {"add": 5.0, "sub": 1.0, "max": 1.5, "min": 1.2},
    INT: {"add": 3.0, "max": 1.5, "min": 1.0, "or": 2.0, "and": 0.3, "xor": 0.3},
    UINT: {"add": 1.0, "or": 2.0, "xor": 1.0, "max": 0.5},
}


def new_output(builder: FunctionBuilder, type_: Type, rank: int, names: Sequence[str]) -> Param:
    array = Param(builder.names.fresh(names), type_, rank)
    builder.outputs.append(array)
    return array


def _noun(builder: FunctionBuilder, value: Expr) -> str:
    named = value.form == "name" and len(value.text) > 2 and value.text.islower()
    return value.text if named else builder.program.nouns(value.type, derived=True)[0]


def write(builder: FunctionBuilder, value: Expr, site: Site | None = None) -> None:
    """Store to the thread's own cell, or to `site` if that extends it."""
    rng, site, noun = builder.rng, site or builder.thread, _noun(builder, value)
    names = rng.shuffled([f"{noun}_out", f"out_{noun}"])
    if value.type is TILE:
        array = new_output(builder, REAL, len(site), names)
        builder.emit(Do(call("wp.tile_store", word(array.name), value, offset=inputs.tile_offset(builder, site))))
        return
    if value.type in LINEAR and value.form != "name" and builder.chance("output_is_updated"):
        _update(builder, value, site, noun)
        return
    if builder.program.narrow_storage and not builder.program.style.double and builder.chance("output_is_narrow"):
        value = _narrowed(builder, value)
    builder.emit(Assign(inputs.cell(new_output(builder, value.type, len(site), names), site), "=", value))


def _update(builder: FunctionBuilder, value: Expr, site: Site, noun: str) -> None:
    target = inputs.cell(new_output(builder, value.type, len(site), [plural(noun), f"{noun}_state"]), site)
    if builder.chance("update_in_place"):
        builder.emit(Assign(target, builder.rng.pick(("+=", "+=", "-=")), value))
    else:
        builder.emit(Assign(target, "=", add(mul(target, inputs.literal(builder, REAL)), value)))


def _narrowed(builder: FunctionBuilder, value: Expr) -> Expr:
    if value.type is REAL:
        return convert(value, FLOAT16 if value.interval.bound < 6e4 and builder.chance("narrow_to_half") else FLOAT64)
    if value.type is INT and builder.chance("narrow_to_byte"):
        return convert(value if Interval(0, 255).holds(value.interval) else apply("&", value, integer(255)), UINT8)
    return convert(value, INT64) if value.type is INT else value


def write_atomic(builder: FunctionBuilder, value: Expr, site: Site | None = None, single_product: bool = False) -> None:
    """Combine into a cell that other threads may share.

    Warp's adjoint of a float minimum or maximum credits each thread whose value, computed again, equals the result.
    That is wrong if threads tie, or if a GPU fuses the operations differently the second time. A single product of a
    thread's own cell is safe from both.
    """
    rng = builder.rng
    kind = rng.weighted(_ATOMICS.get(value.type, {"add": 4.0, "sub": 1.0}))
    if value.type is INT:
        value = fit(builder, value, Need.SMALL)
    if value.type is REAL and kind in ("min", "max") and builder.program.style.backward and not single_product:
        kind = "add"
    if site is None:
        shared = [known for known in builder.scope.sites if known != builder.thread]
        if shared and builder.chance("atomic_at_known_site"):
            site = rng.pick(shared)
        elif builder.chance("atomic_at_zero"):
            site = (integer(0),)
        else:
            site = (inputs.read_index(builder, builder.thread),)
    prefix = {"max": "max", "min": "min", "add": "total", "sub": "net"}.get(kind, "merged")
    array = new_output(builder, value.type, len(site), [f"{prefix}_{_noun(builder, value)}"])
    builder.emit(Do(call(f"wp.atomic_{kind}", word(array.name), *site, value)))


def _result(builder: FunctionBuilder, leave: int) -> Expr:
    value = fold(builder, sink_type(builder), leave=leave)
    if value.form == "name" and len(value.dependencies) == 1 and value.sign_inputs and value.type is REAL:
        # Storing an input as it came would be a copy, not a computation.
        return mul(value, inputs.literal(builder, REAL))
    return value


def store(builder: FunctionBuilder, _budget: int) -> bool:
    if builder.caller is not None or builder.scope.in_loop or not builder.scope.unused:
        return False
    write(builder, _result(builder, leave=max(0, len(builder.scope.unused) - 2)))
    return True


def atomic(builder: FunctionBuilder, _budget: int) -> bool:
    if builder.caller is not None:
        return False
    if builder.chance("atomic_on_integers"):
        write_atomic(builder, expression(builder, INT, 1) if builder.chance("atomic_count_is_computed") else integer(1))
    elif not builder.scope.in_loop and builder.chance("atomic_of_one_product"):
        own = inputs.load(builder, REAL, builder.thread)[0]
        write_atomic(builder, mul(own, inputs.uniform(builder, REAL)), single_product=own.form == "index")
    else:
        write_atomic(builder, _result(builder, leave=max(0, len(builder.scope.unused) - 2)))
    return True


def write_rest(builder: FunctionBuilder) -> None:
    """Send every unused variable to an output."""
    for key, value in list(builder.scope.unused.items()):
        derived = len(value.dependencies) > 1 or not value.sign_inputs
        if (
            key in builder.scope.unused
            and derived
            and value.type not in SINKS
            and builder.chance("rich_value_is_stored")
        ):
            write(builder, spend(builder, key))
    while len(builder.scope.unused) > 2 and builder.chance("several_outputs"):
        write(builder, _result(builder, leave=len(builder.scope.unused) - 2))
    if builder.scope.unused or not builder.outputs:
        write(builder, _result(builder, leave=0))
