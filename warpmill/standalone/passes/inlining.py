"""Put the values of temporaries back where they are used, if that is only once or they are mere copies."""

from collections import Counter
from collections.abc import Iterator, Sequence

from warpmill.standalone.tree.nodes import (
    Block,
    Constant,
    Expr,
    Field,
    Item,
    Literal,
    Operation,
    Statement,
    Variable,
    mentions_of,
    uses_of,
    variables_of,
    walk,
    writes_of,
)
from warpmill.standalone.tree.rewriting import map_blocks, renamed
from warpmill.standalone.tree.statements import Assign, Comment, Evaluate, If, Loop, Return
from warpmill.standalone.tree.types import Buffer


def is_trivial(value: Expr) -> bool:
    """Tell whether a value is no more work to repeat than to name."""
    if isinstance(value, (Variable, Literal, Constant)):
        return True
    is_light = isinstance(value, (Field, Item)) or (isinstance(value, Operation) and value.operator == "neg")
    return is_light and all(map(is_trivial, value.args))


def always_evaluated(value: Expr) -> Sequence[Expr]:
    """List the parts of an expression that no `?`, `&&` or `||` can skip, outermost first."""
    parts = [value]
    is_lazy = isinstance(value, Operation) and value.operator in ("?", "&&", "||")
    for arg in value.args[:1] if is_lazy else value.args:
        parts += always_evaluated(arg) if arg.args else (arg,)
    return parts


def spoils(statement: Statement, value: Expr) -> bool:
    """Tell whether a statement may change what an expression gives."""
    return not value.reads.isdisjoint(statement.writes) or (value.reads_memory and statement.writes_memory)


def _acts_only_at_its_end(statement: Statement) -> bool:
    """Tell whether a statement evaluates all its operands before it changes anything."""
    if not isinstance(statement, (Assign, Evaluate, Return)):
        return False
    return not any(arg.has_effects for expression in statement.expressions for arg in expression.args)


def _can_move(variable: Variable, value: Expr, following: Sequence[Statement], uses: int) -> bool:
    """Tell whether a value without effects can replace the variable in the statements up to its last use."""
    *between, last = following
    if not is_trivial(value):
        in_a_loop = any(isinstance(inner, Loop) and variable in inner.reads for inner in last.statements)
        if uses > 1 or in_a_loop:
            return False
    if any(spoils(statement, value) for statement in between):
        return False
    only_in_test = isinstance(last, If) and not any(variable in variables_of(block) for block in last.blocks)
    return not spoils(last, value) or only_in_test or _acts_only_at_its_end(last)


def _can_move_effect(variable: Variable, value: Expr, following: Sequence[Statement]) -> bool:
    """Tell whether a call with effects can move into the next statement, in which C leaves the order open."""
    *between, last = following
    if isinstance(last, Loop) or not all(isinstance(statement, Comment) for statement in between):
        return False
    if not any(variable in always_evaluated(expression) for expression in last.expressions):
        return False
    if isinstance(last, Assign) and last.value is variable and isinstance(last.target, Variable):
        return last.target not in value.writes
    operands = [arg for own in last.expressions for arg in (own.args if own.has_effects else [own])]
    if isinstance(last, Assign) and not last.operator and not isinstance(last.target, Variable):
        operands = [*last.target.args, *operands[1:]]
    return not any(
        operand.has_effects
        or not operand.reads.isdisjoint(value.writes)
        or (value.writes_memory and operand.reads_memory)
        for operand in operands
    )


def end_of_uses(variable: Variable, block: Sequence[Statement]) -> int:
    """Return the position after the last statement that mentions a variable, or zero if none does."""
    end = len(block)
    while end and variable not in block[end - 1].variables:
        end -= 1
    return end


def _inline(statement: Assign, rest: list[Statement], mentions: Counter[Variable]) -> bool:
    """Replace a temporary by its value in the rest of its block, if that has all its uses. Return whether it did."""
    variable, value = statement.defined, statement.value
    assert variable is not None
    end = end_of_uses(variable, rest)
    following = rest[:end]
    uses = uses_of(variable, following)
    if not uses or uses + 1 != mentions[variable] or isinstance(variable.type, Buffer):
        return False
    if value.has_effects:
        movable = uses == 1 and _can_move_effect(variable, value, following)
    else:
        movable = _can_move(variable, value, following, uses)
    if movable:
        rest[:end] = renamed(following, {variable: value})
        mentions.update([node for node in value.nodes if isinstance(node, Variable)] * (uses - 1))
    return movable


def _inlined(block: Block, candidates: set[Variable], mentions: Counter[Variable]) -> Block:
    rest: list[Statement] = []
    # Last first, so that each is judged against the statements as they will finally be.
    for statement in reversed(block):
        if candidates.isdisjoint(statement.writes):
            rest.insert(0, statement)
        elif not (
            isinstance(statement, Assign) and statement.defined in candidates and _inline(statement, rest, mentions)
        ):
            rest.insert(0, map_blocks(statement, lambda inner: _inlined(inner, candidates, mentions)))
    return tuple(rest)


def _needless_copies(simple: list[Statement], mentions: Counter[Variable]) -> Iterator[Variable]:
    """Yield the variables that copy another, and those that hold a literal only for others to start from."""
    definitions = [(each.defined, each.value) for each in simple if isinstance(each, Assign) and each.defined]
    copied = [value for _, value in definitions if isinstance(value, Variable)]
    for variable, value in definitions:
        # Of a temporary and its one copy, it is the temporary that should go.
        if isinstance(value, Variable) and not (value.is_temporary and mentions[value] == 2):
            yield variable
        if isinstance(value, Literal) and mentions[variable] == copied.count(variable) + 1:
            yield variable


def inline_temporaries(
    body: Block, params: tuple[Variable, ...], *, with_effects: bool = False, with_copies: bool = False
) -> Block:
    """Inline the temporaries that are assigned once.

    Calls with effects are moved only `with_effects`, since a gradient needs each in a statement of its own. With
    `with_copies`, a variable that only ever copies another goes too, even if the author named it.
    """
    simple = [statement for statement in walk(body) if not statement.blocks]
    assignments = Counter([variable for statement in simple for variable in statement.writes])
    set_once = {variable for variable, count in assignments.items() if count == 1}.difference(params)
    candidates = {variable for variable in set_once if variable.is_temporary}
    if not (candidates or with_copies):
        return body
    mentions = mentions_of(body)
    candidates |= set_once.intersection(_needless_copies(simple, mentions) if with_copies else ())
    if not with_effects:
        setters = (each for each in simple if not candidates.isdisjoint(each.writes))
        candidates -= writes_of(each for each in setters if any(part.has_effects for part in each.expressions))
    return _inlined(body, candidates, mentions)
