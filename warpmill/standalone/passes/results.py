"""Remove the copies around a function that returns several results through references."""

from collections import Counter, defaultdict
from dataclasses import replace

from warpmill.standalone.tree.nodes import Block, Call, Expr, Passing, Statement, Variable, mentions_of, nodes_of, walk
from warpmill.standalone.tree.rewriting import map_blocks, renamed, without_idle_copies
from warpmill.standalone.tree.statements import Assign, Evaluate


def return_in_place(
    body: Block, params: tuple[Variable, ...], results: tuple[Variable, ...]
) -> tuple[Block, tuple[Variable, ...]]:
    """Make a local variable the result's parameter, if every `return` gives that same variable for it."""
    if not results:
        return without_idle_copies(body), ()
    returned: dict[Expr, dict[Expr, None]] = defaultdict(dict)
    for statement in walk(body):
        if isinstance(statement, Assign) and statement.target in results:
            returned[statement.target][statement.value] = None
    merged: dict[Variable, Variable] = {}
    # Where a `return` hands on the results of a call, that call sets them, and may still read the local variable.
    by_calls = {result for node in nodes_of(body) if isinstance(node, Call) for result in node.results}
    for result in (result for result in results if result not in by_calls):
        local, *others = values = returned[result]
        if isinstance(local, Variable) and not others and local not in params and local not in merged:
            merged[local] = merged[result] = Variable(local.type, name=local.name, passing=Passing.RESULT)
        elif named := [each.name for each in values if isinstance(each, Variable) and not each.is_temporary]:
            merged[result] = replace(result, name=f"{named[0]}_out")
    return without_idle_copies(renamed(body, merged)), tuple(merged.get(each, each) for each in results)


def assign_results_directly(body: Block) -> Block:
    """Pass `a` and `b` themselves to the call in `a, b = f(x)`, rather than temporaries that are then copied."""
    if not any(isinstance(node, Call) and node.results for node in nodes_of(body)):
        return body
    mentions = mentions_of(body)

    def direct(block: Block) -> Block:
        done: list[Statement] = []
        last_call = None
        for statement in block:
            if last_call is not None and (
                merged := _merged(done[last_call], done[last_call + 1 :], statement, mentions)
            ):
                done[last_call] = merged
                continue
            done.append(map_blocks(statement, direct))
            if isinstance(statement, Evaluate) and isinstance(statement.value, Call):
                last_call = len(done) - 1
        return tuple(done)

    return direct(body)


def _merged(
    calling: Statement, between: list[Statement], copy: Statement, mentions: Counter[Variable]
) -> Statement | None:
    (call,) = calling.expressions
    assert isinstance(call, Call)
    if not (isinstance(copy, Assign) and copy.defined and isinstance(source := copy.value, Variable)):
        return None
    is_only_copied = source in call.results and source.is_temporary and mentions[source] == 2
    if (
        not is_only_copied
        or copy.defined in call.writes
        or any(copy.defined in each.variables or each.blocks for each in between)
    ):
        return None
    return renamed([calling], {source: copy.defined})[0]
