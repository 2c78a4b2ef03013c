"""A whole kernel of random moves, as version 1 makes it."""

from dataclasses import replace

from warpmill.generate.builders.function import DeadEndError, FunctionBuilder
from warpmill.generate.builders.program import ProgramBuilder
from warpmill.generate.moves import branches, outputs, tiles
from warpmill.generate.moves.motifs import MOTIFS
from warpmill.generate.moves.table import MOVES
from warpmill.generate.policies.policy import ARRAY_OPERATIONS, Policy, Size
from warpmill.generate.policies.vocabulary import THREAD_NAMES
from warpmill.generate.tree.intervals import INDEX
from warpmill.generate.tree.nodes import Assign, Expr, Function, Param, Program, Style, call, group
from warpmill.generate.tree.types import DISCRETE, INT, TILE
from warpmill.records.rng import Rng


def _extend(builder: FunctionBuilder, lines: int) -> None:
    program = builder.program
    end = program.lines + lines
    for _ in range(3 * lines):
        # Unused variables will cost lines of their own when they are folded away.
        budget = end - program.lines - len(builder.scope.unused) // 3
        if budget <= 0:
            return
        MOVES[builder.rng.weighted(program.policy.moves)](builder, budget)
        builder.spent = set()


def grow(policy: Policy, size: Size, rng: Rng) -> Program:
    policy = policy.reshuffled(rng)
    motif, signature = MOTIFS[rng.pick(policy.motifs)], rng.pick(policy.signature)
    backward = rng.chance(policy.backward) and signature != "while_loop"
    style = Style(
        precision="float64" if rng.chance(policy.double) else "float32",
        backward=backward,
        call_spelling=rng.chance(policy.call_spelling),
        annotate_returns=rng.chance(policy.chances["annotate_returns"]),
    )
    program = ProgramBuilder(
        rng=rng,
        policy=policy,
        size=size,
        style=style,
        theme=motif.theme,
        grow=_extend,
        narrow_storage=rng.chance(policy.narrow_storage),
    )
    builder = FunctionBuilder(program)
    name = program.names.fresh([f"{program.words(program.theme.verbs)[0]}_{program.words(program.theme.subjects)[0]}"])
    small = size.most <= 8
    # Small kernels keep to the top of their range, where there are more programs. The others lean low, as real ones do.
    lines = rng.between(6, size.most) if small else min(rng.between(size.least, size.most) for _ in range(2))

    names = rng.pick(THREAD_NAMES[rng.weighted(policy.ranks)]).split()
    builder.thread = tuple(Expr("name", builder.names.fresh([index]), (), INT, INDEX) for index in names)
    builder.scope.sites = [builder.thread]
    builder.emit(Assign(group(*builder.thread), "=", call("wp.tid")))
    if TILE in policy.values:
        tiles.begin_tiles(builder)
    elif "guard" in policy.moves and not small and builder.chance("opening_guard"):
        branches.guard(builder, lines)
    if motif.opening is not None and builder.chance("motif_opening_if_small" if small else "motif_opening"):
        motif.opening(builder)
    _extend(builder, rng.between(0, 1 if small else lines // 4))
    if not MOVES[signature](builder, max(lines - program.lines - 1, 6 if signature == "chain" else 5)):
        raise DeadEndError
    _extend(builder, lines - program.lines - 1)
    outputs.write_rest(builder)

    # An if/elif/else chain with its subject and its store is one line more than any other small kernel.
    most = size.most + (small and signature == "chain")
    operations = program.operations + ARRAY_OPERATIONS * sum(
        param.rank > 0 for param in builder.inputs + builder.outputs
    )
    if not size.least <= program.lines <= most or operations > size.operations:
        raise DeadEndError
    if not (_has_float_array(builder.inputs) and _has_float_array(builder.outputs)):
        # There is no gradient to check, and an unchecked adjoint is of no use as data.
        style = replace(style, backward=False)
    ordered = sorted(builder.inputs, key=lambda param: not param.rank)
    kernel = Function(name=name, params=(*ordered, *builder.outputs), body=tuple(builder.scope.body))
    declared = tuple((struct, tuple(fields)) for struct, fields in program.structs.items())
    return Program(
        constants=tuple(program.constants.items()),
        structs=declared,
        helpers=tuple(entry[0] for entry in program.helpers),
        kernel=kernel,
        style=style,
    )


def _has_float_array(params: list[Param]) -> bool:
    return any(param.rank and param.type not in DISCRETE for param in params)
