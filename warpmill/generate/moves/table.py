"""Every move, by the name that policies give it."""

from warpmill.generate.builders.function import FunctionBuilder, Move
from warpmill.generate.moves import branches, helpers, loops, outputs, stencils, straight, structs, tiles
from warpmill.generate.operands import inputs
from warpmill.generate.operands.expressions import expression
from warpmill.generate.operands.folding import fold, sink_type
from warpmill.generate.tree.types import INT, TRANSFORM, UINT


def _gather_scatter(builder: FunctionBuilder, budget: int) -> bool:
    if not straight.gather(builder, budget):
        return False
    type_ = sink_type(builder)
    site = (
        builder.scope.sites[-1]
        if builder.chance("scatter_where_gathered")
        else (inputs.read_index(builder, builder.thread),)
    )
    outputs.write_atomic(builder, fold(builder, type_, expression(builder, type_, 2), leave=1), site)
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
