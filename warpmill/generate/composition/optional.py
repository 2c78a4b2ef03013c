"""Which arrays the caller of a finished kernel may leave out."""

from collections.abc import Iterator, Mapping, Sequence

from warpmill.generate.tree.nodes import Assign, Branch, Do, Expr, For, Jump, Statement, While

# By the `id` of each expression that tests whether an array was given: that array's name.
_Tests = Mapping[int, str]


def optional_arrays(body: Sequence[Statement], presence_tests: Sequence[tuple[Expr, str]]) -> set[str]:
    """The names of the arrays that are used only under a test of whether they were given."""
    tests = {id(test): name for test, name in presence_tests}
    return set(tests.values()) - set(_unguarded(body, tests))


def _tested(condition: Expr | None, tests: _Tests) -> set[str]:
    """The arrays that were given if the condition holds."""
    if condition is not None and (condition.form, condition.text) == ("infix", "and"):
        return {name for side in condition.args for name in _tested(side, tests)}
    return {tests[id(condition)]} if id(condition) in tests else set()


def _unguarded(body: Sequence[Statement], tests: _Tests) -> Iterator[str]:
    """The names that these statements use outside of a test for them."""
    for statement in body:
        exprs: Sequence[Expr | None] = ()
        match statement:
            case Branch(arms):
                for condition, arm in arms:
                    used = {*_names(condition, tests), *_unguarded(arm, tests)}
                    yield from used - _tested(condition, tests)
            case For(_, exprs, repeated):
                yield from _unguarded(repeated, tests)
            case While(condition, repeated):
                exprs = (condition,)
                yield from _unguarded(repeated, tests)
            case Assign(target, _, value):
                exprs = (target, value)
            case Do(only) | Jump(_, only):
                exprs = (only,)
        yield from (name for expr in exprs for name in _names(expr, tests))


def _names(expr: Expr | None, tests: _Tests) -> set[str]:
    if expr is None:
        return set()
    if expr.form == "name":
        return {expr.text}
    used = {name for arg in expr.args for name in _names(arg, tests)}
    return used - _tested(expr.args[0], tests) if expr.form == "choice" else used
