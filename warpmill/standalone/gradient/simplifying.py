"""Turn the plain gradient of one function into what a person would write, by running the passes in their order."""

from warpmill.standalone.gradient.additions import add_directly, join_additions, without_zero_terms
from warpmill.standalone.gradient.clearing import with_takes, without_dead_clearing
from warpmill.standalone.gradient.joining import join_statements
from warpmill.standalone.gradient.kinds import Kinds
from warpmill.standalone.gradient.sweep import Sweep
from warpmill.standalone.passes.accumulations import join_accumulations
from warpmill.standalone.passes.control import tidy_branches, use_updates
from warpmill.standalone.passes.fields import split_fields
from warpmill.standalone.passes.inlining import inline_temporaries
from warpmill.standalone.passes.liveness import without_dead_code
from warpmill.standalone.passes.repeats import name_repeats
from warpmill.standalone.passes.versions import merge_versions
from warpmill.standalone.tree.nodes import Block, Function, Statement, Variable, variables_of
from warpmill.standalone.tree.statements import Assign, Comment, Return


def simplified_body(
    body: Block, params: tuple[Variable, ...], fixed: frozenset[Variable], forward: Function, sweep: Sweep
) -> Block:
    """`fixed` are the variables that must not be assigned to."""
    array_gradients, adjoints = set(sweep.arrays.variables.values()), set(sweep.adjoints.values())
    authors = {variable for variable in {*forward.params, *variables_of(forward.body)} if not variable.is_temporary}
    kinds = Kinds(frozenset(authors), frozenset(array_gradients))

    def cleaned(block: Block) -> Block:
        return inline_temporaries(without_dead_code(block, params, lambda _: True), params, with_copies=True)

    body = cleaned(join_accumulations(split_fields(cleaned(body), adjoints - set(params))))
    body = cleaned(name_repeats(tidy_branches(body, None), lambda value: not kinds.in_arrays(value)))
    body = use_updates(without_dead_clearing(merge_versions(body, params, fixed), params))
    # Each of the two leaves work for the other.
    for _ in range(2):
        body = join_statements(add_directly(body, params, kinds), params, kinds)
    body = without_zero_terms(use_updates(join_additions(with_takes(body, kinds), kinds)))
    return _in_paragraphs(tidy_branches(body, Return), kinds)


def _in_paragraphs(body: Block, kinds: Kinds) -> Block:
    """Put a blank line between the recomputed values and the gradients, and around each longer branch or loop."""
    gradients = {each for each in variables_of(body) if kinds.is_gradient(each) or kinds.in_arrays(each)}
    starts = {next((n for n, each in enumerate(body) if not gradients.isdisjoint(each.variables)), 0)}
    for position, statement in enumerate(body):
        if len(statement.statements) > 2:
            start = position
            # The first values of what it changes belong to it.
            while start and isinstance(first := body[start - 1], Assign) and first.defined in statement.writes:
                start -= 1
            starts = (starts - set(range(start, position + 1))) | {start, position + 1}
    spaced: list[Statement] = []
    for position, statement in enumerate(body):
        spaced += [Comment(), statement] if position and position in starts else [statement]
    return tuple(spaced)
