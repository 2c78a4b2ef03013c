"""KernelGenerator: grows a program tree under a type's policy, and prints it."""

from dataclasses import replace
from itertools import count

from warpmill.errors import UsageError
from warpmill.kernels import branches, helpers, inputs, loops, outputs, stencils, straight, structs, tiles
from warpmill.kernels.dice import Dice
from warpmill.kernels.expressions import expression
from warpmill.kernels.folding import fold, sink_type
from warpmill.kernels.frame import DeadEndError, Frame, Move, Unit
from warpmill.kernels.motifs import MOTIFS
from warpmill.kernels.policy import ARRAY_OPERATIONS, POLICIES, SIZES
from warpmill.kernels.printer import LINE_WIDTH, print_program
from warpmill.kernels.shape import Kernel, describe
from warpmill.kernels.spans import INDEX
from warpmill.kernels.spec import GENERATOR_VERSION, KernelSpec
from warpmill.kernels.tree import Assign, Expr, Function, Param, Program, Style, call, group
from warpmill.kernels.types import DISCRETE, INT, TILE, TRANSFORM, UINT
from warpmill.kernels.vocabulary import THREAD_NAMES


def _gather_scatter(frame: Frame, room: int) -> bool:
    if not straight.gather(frame, room):
        return False
    type_ = sink_type(frame)
    site = frame.sites[-1] if frame.dice.chance(0.4) else (inputs.read_index(frame, frame.thread),)
    outputs.write_atomic(frame, fold(frame, type_, expression(frame, type_, 2), leave=1), site)
    return True


MOVES: dict[str, Move] = {
    "let": straight.let,
    "update": straight.update,
    "select": straight.select,
    "sanitize": straight.sanitize,
    "component": straight.set_components,
    "gather": straight.gather,
    "draw": straight.draw,
    "scalar_param": straight.scalar_param,
    "arithmetic": straight.featuring(lambda op: op.group == "arithmetic"),
    "math": straight.featuring(lambda op: op.group == "math" and op.form == "call"),
    "vector": straight.featuring(lambda op: op.group == "vector" and op.form == "call"),
    "matrix": straight.featuring(lambda op: op.group == "matrix"),
    "transform": straight.featuring(lambda op: TRANSFORM in op.types),
    "integer": straight.featuring(lambda op: op.result in (INT, UINT) and op.text in ("&", "|", "^", "<<", ">>")),
    "branch": branches.branch,
    "if_else": branches.if_else,
    "chain": branches.chain,
    "guard": branches.guard,
    "loop": loops.loop,
    "nested_loop": loops.nested_loop,
    "dynamic_loop": loops.dynamic_loop,
    "while_loop": loops.while_loop,
    "combined": loops.combined,
    "call": helpers.call_helper,
    "store": outputs.store,
    "atomic": outputs.atomic,
    "gather_scatter": _gather_scatter,
    "stencil": stencils.stencil,
    "struct_param": structs.struct_param,
    "struct_array": structs.struct_array,
    "struct_local": structs.struct_local,
    "tile": tiles.tile_map,
    "tile_map": tiles.tile_map,
    "tile_reduce": tiles.tile_reduce,
    "tile_loop": tiles.tile_loop,
    "tile_special": tiles.tile_special,
}


class KernelGenerator:
    """Turns a spec into a kernel, with the same bytes in any process, on any machine and Python version."""

    version = GENERATOR_VERSION

    def generate(self, spec: KernelSpec) -> Kernel:
        """The result has `source`, `name`, `id`, `structure_hash` and `features`."""
        if spec.generator_version != self.version:
            raise UsageError(f"the spec is for generator version {spec.generator_version}; this is {self.version}")
        for attempt in count():
            try:
                source = print_program(_build(spec, Dice(f"{spec.kernel_type}/{spec.size}/{spec.seed}/{attempt}")))
            except DeadEndError:
                continue
            if _is_tidy(source):
                break
        return describe(source)


def _grow(frame: Frame, lines: int) -> None:
    unit = frame.unit
    end = unit.lines + lines
    for _ in range(3 * lines):
        # Unused variables will cost lines of their own when they are folded away.
        room = end - unit.lines - len(frame.unused) // 3
        if room <= 0:
            return
        MOVES[frame.dice.weighted(unit.policy.moves)](frame, room)
        frame.spent = set()


def _build(spec: KernelSpec, dice: Dice) -> Program:
    policy, size = POLICIES[spec.kernel_type].reshuffled(dice), SIZES[spec.size]
    motif, signature = MOTIFS[dice.pick(policy.motifs)], dice.pick(policy.signature)
    backward = dice.chance(policy.backward) and signature != "while_loop"
    style = Style(dice.chance(policy.double), backward, dice.chance(policy.call_spelling), dice.chance(0.4))
    unit = Unit(dice, policy, size, style, motif.theme, _grow, dice.chance(policy.narrow_storage))
    frame = Frame(unit)
    name = unit.global_name([f"{unit.words(unit.theme.verbs)[0]}_{unit.words(unit.theme.subjects)[0]}"])
    small = size.most <= 8
    # Small kernels keep to the top of their range, where there are more programs. The others lean low, as real ones do.
    lines = dice.between(6, size.most) if small else min(dice.between(size.least, size.most) for _ in range(2))

    names = dice.pick(THREAD_NAMES[dice.weighted(policy.ranks)]).split()
    frame.thread = tuple(Expr("name", frame.name([index]), (), INT, INDEX) for index in names)
    frame.sites = [frame.thread]
    frame.emit(Assign(group(*frame.thread), "=", call("wp.tid")))
    if TILE in policy.values:
        tiles.begin_tiles(frame)
    elif "guard" in policy.moves and not small and dice.chance(0.3):
        branches.guard(frame, lines)
    if motif.opening is not None and dice.chance(0.1 if small else 0.7):
        motif.opening(frame)
    _grow(frame, dice.between(0, 1 if small else lines // 4))
    if not MOVES[signature](frame, max(lines - unit.lines - 1, 6 if signature == "chain" else 5)):
        raise DeadEndError
    _grow(frame, lines - unit.lines - 1)
    outputs.write_rest(frame)

    # An if/elif/else chain with its subject and its store is one line more than any other small kernel.
    most = size.most + (small and signature == "chain")
    operations = unit.operations + ARRAY_OPERATIONS * sum(param.rank > 0 for param in frame.inputs + frame.outputs)
    if not size.least <= unit.lines <= most or operations > size.operations:
        raise DeadEndError
    if not (_has_float_array(frame.inputs) and _has_float_array(frame.outputs)):
        # There is no gradient to check, and an unchecked adjoint is of no use as data.
        style = replace(style, backward=False)
    ordered = sorted(frame.inputs, key=lambda param: not param.rank)
    kernel = Function(name, (*ordered, *frame.outputs), tuple(frame.body))
    declared = tuple((struct, tuple(fields)) for struct, fields in unit.structs.items())
    return Program(tuple(unit.constants.items()), declared, tuple(entry[0] for entry in unit.helpers), kernel, style)


def _has_float_array(params: list[Param]) -> bool:
    return any(param.rank and param.type not in DISCRETE for param in params)


def _is_tidy(source: str) -> bool:
    return all(len(line) <= LINE_WIDTH for line in source.splitlines())
