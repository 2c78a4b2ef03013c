"""Writing results. Each write has an array of its own, and is to the thread's own cell or atomic: nothing can race."""

from collections.abc import Sequence

from warpmill.kernels import inputs
from warpmill.kernels.catalogue import Need
from warpmill.kernels.expressions import expression, fit, spend
from warpmill.kernels.folding import SINKS, fold, sink_type
from warpmill.kernels.frame import Frame, Site
from warpmill.kernels.operators import add, apply, integer, mul
from warpmill.kernels.spans import Span
from warpmill.kernels.tree import Assign, Do, Expr, Param, call, convert, word
from warpmill.kernels.types import FLOAT16, FLOAT64, INT, INT64, LINEAR, REAL, TILE, UINT, UINT8, Type
from warpmill.kernels.vocabulary import plural

_ATOMICS = {
    REAL: {"add": 5.0, "sub": 1.0, "max": 1.5, "min": 1.2},
    INT: {"add": 3.0, "max": 1.5, "min": 1.0, "or": 2.0, "and": 0.3, "xor": 0.3},
    UINT: {"add": 1.0, "or": 2.0, "xor": 1.0, "max": 0.5},
}


def new_output(frame: Frame, type_: Type, rank: int, names: Sequence[str]) -> Param:
    array = Param(frame.name(names), type_, rank)
    frame.outputs.append(array)
    return array


def _noun(frame: Frame, value: Expr) -> str:
    named = value.form == "name" and len(value.text) > 2 and value.text.islower()
    return value.text if named else frame.unit.nouns(value.type, derived=True)[0]


def write(frame: Frame, value: Expr, site: Site | None = None) -> None:
    """Store to the thread's own cell, or to `site` if that extends it."""
    dice, site, noun = frame.dice, site or frame.thread, _noun(frame, value)
    names = dice.shuffled([f"{noun}_out", f"out_{noun}"])
    if value.type is TILE:
        array = new_output(frame, REAL, len(site), names)
        frame.emit(Do(call("wp.tile_store", word(array.name), value, offset=inputs.tile_offset(frame, site))))
        return
    if value.type in LINEAR and value.form != "name" and dice.chance(0.3):
        _update(frame, value, site, noun)
        return
    if frame.unit.narrow_storage and not frame.unit.style.double and dice.chance(0.6):
        value = _narrowed(frame, value)
    frame.emit(Assign(inputs.cell(new_output(frame, value.type, len(site), names), site), "=", value))


def _update(frame: Frame, value: Expr, site: Site, noun: str) -> None:
    target = inputs.cell(new_output(frame, value.type, len(site), [plural(noun), f"{noun}_state"]), site)
    if frame.dice.chance(0.5):
        frame.emit(Assign(target, frame.dice.pick(("+=", "+=", "-=")), value))
    else:
        frame.emit(Assign(target, "=", add(mul(target, inputs.literal(frame, REAL)), value)))


def _narrowed(frame: Frame, value: Expr) -> Expr:
    if value.type is REAL:
        return convert(value, FLOAT16 if value.span.bound < 6e4 and frame.dice.chance(0.5) else FLOAT64)
    if value.type is INT and frame.dice.chance(0.5):
        return convert(value if Span(0, 255).holds(value.span) else apply("&", value, integer(255)), UINT8)
    return convert(value, INT64) if value.type is INT else value


def write_atomic(frame: Frame, value: Expr, site: Site | None = None, single_product: bool = False) -> None:
    """Combine into a cell that other threads may share.

    Warp's adjoint of a float minimum or maximum credits each thread whose value, computed again, equals the result.
    That is wrong if threads tie, or if a GPU fuses the operations differently the second time. A single product of a
    thread's own cell is safe from both.
    """
    dice = frame.dice
    kind = dice.weighted(_ATOMICS.get(value.type, {"add": 4.0, "sub": 1.0}))
    if value.type is INT:
        value = fit(frame, value, Need.SMALL)
    if value.type is REAL and kind in ("min", "max") and frame.unit.style.backward and not single_product:
        kind = "add"
    if site is None:
        shared = [known for known in frame.sites if known != frame.thread]
        if shared and dice.chance(0.7):
            site = dice.pick(shared)
        elif dice.chance(0.5):
            site = (integer(0),)
        else:
            site = (inputs.read_index(frame, frame.thread),)
    prefix = {"max": "max", "min": "min", "add": "total", "sub": "net"}.get(kind, "merged")
    array = new_output(frame, value.type, len(site), [f"{prefix}_{_noun(frame, value)}"])
    frame.emit(Do(call(f"wp.atomic_{kind}", word(array.name), *site, value)))


def _result(frame: Frame, leave: int) -> Expr:
    value = fold(frame, sink_type(frame), leave=leave)
    if value.form == "name" and len(value.roots) == 1 and value.levers and value.type is REAL:
        # Storing an input as it came would be a copy, not a computation.
        return mul(value, inputs.literal(frame, REAL))
    return value


def store(frame: Frame, _room: int) -> bool:
    if frame.caller is not None or frame.in_loop or not frame.unused:
        return False
    write(frame, _result(frame, leave=max(0, len(frame.unused) - 2)))
    return True


def atomic(frame: Frame, _room: int) -> bool:
    if frame.caller is not None:
        return False
    if frame.dice.chance(0.15):
        write_atomic(frame, expression(frame, INT, 1) if frame.dice.chance(0.6) else integer(1))
    elif not frame.in_loop and frame.dice.chance(0.2):
        own = inputs.load(frame, REAL, frame.thread)[0]
        write_atomic(frame, mul(own, inputs.uniform(frame, REAL)), single_product=own.form == "index")
    else:
        write_atomic(frame, _result(frame, leave=max(0, len(frame.unused) - 2)))
    return True


def write_rest(frame: Frame) -> None:
    """Send every unused variable to an output."""
    for key, value in list(frame.unused.items()):
        derived = len(value.roots) > 1 or not value.levers
        if key in frame.unused and derived and value.type not in SINKS and frame.dice.chance(0.7):
            write(frame, spend(frame, key))
    while len(frame.unused) > 2 and frame.dice.chance(0.6):
        write(frame, _result(frame, leave=len(frame.unused) - 2))
    if frame.unused or not frame.outputs:
        write(frame, _result(frame, leave=0))
