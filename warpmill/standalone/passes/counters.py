"""Let a `for` loop count in the author's own variable, where Python's rules for that variable make no difference."""

from dataclasses import replace

from warpmill.standalone.passes.liveness import liveness_of
from warpmill.standalone.tree.nodes import Block, Statement, Variable, walk, writes_of
from warpmill.standalone.tree.rewriting import map_blocks, renamed
from warpmill.standalone.tree.statements import Assign, For


def merge_counters(body: Block, params: tuple[Variable, ...]) -> Block:
    """Drop the `i = counter` that starts a loop's body, unless the body changes `i` or it is read after the loop."""
    if not any(isinstance(statement, For) for statement in walk(body)):
        return body
    live_after = liveness_of(body, params).after

    def merged(statement: Statement) -> Statement:
        new = map_blocks(statement, lambda block: tuple(map(merged, block)))
        match new:
            case For(counter=counter, body=(Assign(target=Variable() as own, value=value), *rest)) if value is counter:
                if own.name == counter.name and own not in live_after[statement] | writes_of(rest):
                    return replace(new, body=renamed(rest, {own: counter}))
        return new

    return tuple(map(merged, body))
