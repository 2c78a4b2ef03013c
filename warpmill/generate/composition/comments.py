"""Removing the comments that turned out to be false while the kernel was composed.

They are removed last. While a kernel grows, a comment keeps two statements from being merged, so leaving one out at
that time would change the code.
"""

from collections.abc import Sequence
from dataclasses import replace

from warpmill.generate.composition.composer import Composer
from warpmill.generate.tree.nodes import Branch, For, Function, Statement, While


def true_body(composer: Composer) -> tuple[Statement, ...]:
    """The kernel's statements, without its false comments."""
    unfounded = (comment for comment, recipe in composer.headings if not composer.wording_holds(recipe))
    # By identity, since the same words may be true in another place.
    return _without(composer.scope.body, set(map(id, (*composer.withdrawn, *unfounded))))


def true_helpers(composer: Composer) -> tuple[Function, ...]:
    """The kernel's helpers, without their false docstrings."""
    unfounded = {helper.name for recipe, helper in composer.helpers.items() if not composer.wording_holds(recipe)}
    functions = (entry[0] for entry in composer.program.helpers)
    return tuple(replace(each, docstring=()) if each.name in unfounded else each for each in functions)


def _without(body: Sequence[Statement], unwanted: set[int]) -> tuple[Statement, ...]:
    def cleaned(statement: Statement) -> Statement:
        if isinstance(statement, Branch):
            return Branch(tuple((test, _without(arm, unwanted)) for test, arm in statement.arms))
        if isinstance(statement, For | While):
            return statement._replace(body=_without(statement.body, unwanted))
        return statement

    return tuple(cleaned(statement) for statement in body if id(statement) not in unwanted)
