"""The kernel's name, the docstrings, and the removal of comments that turned out to be false.

False comments are removed last. A comment keeps two statements from being merged, so leaving one out while the kernel
is composed would change the code.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from warpmill.generate.composition.composer import Composer
from warpmill.generate.composition.wording import capitalized, is_action, listed
from warpmill.generate.printer import INDENT, LINE_WIDTH, wrapped
from warpmill.generate.recipes.model import Recipe, Use
from warpmill.generate.tree import Assign, Branch, Do, Expr, For, Function, Jump, Statement, While

_WIDTH = 100
_MOST_LISTED = 4
# Replaces a summary that says "every" when some threads write no cell of their own.
_PLAIN_SUMMARY = "Compute the {results}."
# By the `id` of each expression that tests whether an array was given: that array's name.
_Tests = Mapping[int, str]


def _section(title: str, entries: Sequence[tuple[str, str]]) -> list[str]:
    """Write a section such as `Args:`, or nothing if most of its entries would only repeat a name."""
    repeats = sum(text.replace(" ", "_") in name for name, text in entries)
    # A line that is too long would make the generator drop the attempt, and so change the kernel's code.
    sentences = (f"{name}: {capitalized(text)}." for name, text in entries)
    lines = [line for each in sentences for line in wrapped(each, LINE_WIDTH - len(INDENT), INDENT, 2 * INDENT)]
    return ["", f"{title}:", *lines] if 2 * repeats < len(entries) else []


def _as_argument(composer: Composer, key: str) -> str:
    """Describe one value of a quantity: an array holds the "pose of each body", a helper gets the first body's."""
    quantity = composer.quantities[key]
    if (index := composer.quantities.get(quantity.owner)) is None:
        return quantity.description
    return re.sub(r"each \w+$", index.description.removeprefix("index of "), quantity.description)


def helper_docstring(composer: Composer, recipe: Recipe, params: Mapping[str, str]) -> tuple[str, ...]:
    if not (composer.habit("docstrings") and composer.chance("helper_has_a_docstring")):
        return ()
    lines = list(wrapped(composer.rng.pick(recipe.summaries), _WIDTH))
    if params and recipe.use is Use.STEP and composer.habit("documents_arguments"):
        described = {name: _as_argument(composer, key) if key in recipe.takes else key for key, name in params.items()}
        lines += _section("Args", [(name, text.replace("_", " ")) for name, text in described.items()])
        if recipe.results:
            results = (recipe.term_descriptions.get(k) or composer.as_computed(k).description for k in recipe.results)
            lines += ["", "Returns:", f"    The {listed(list(results))}."]
    return tuple(lines)


def _results(composer: Composer) -> list[str]:
    """Describe what the kernel stores. Results that are only known by their origin come last, in one phrase."""
    results = list(dict.fromkeys(each.description for each in composer.stored if not each.derived_from))
    if origins := [f"the {each.derived_from}" for each in composer.stored if each.derived_from]:
        results.append(f"{'results' if origins[1:] else 'result'} derived from {listed(list(dict.fromkeys(origins)))}")
    return [*results[: _MOST_LISTED - 1], "related quantities"] if len(results) > _MOST_LISTED else results


def _summary(composer: Composer) -> str:
    template: str = composer.choose("summary")
    if "every" in template.split() and not composer.writes_every_cell:
        template = _PLAIN_SUMMARY
    return template.format(results=listed(_results(composer)), subject=composer.subject.replace("_", " "))


def kernel_docstring(composer: Composer) -> tuple[str, ...]:
    if not composer.habit("docstrings"):
        return ()
    picked = [(recipe, composer.rng.pick(recipe.summaries)) for recipe in composer.writers]
    sentences = list(dict.fromkeys(sentence for recipe, sentence in picked if composer.wording_holds(recipe)))
    if composer.stored:
        sentences.insert(0, _summary(composer))
    if not sentences:
        return ()
    lines = list(wrapped(sentences[0], _WIDTH))
    if sentences[1:]:
        lines += ["", *wrapped(" ".join(sentences[1:]), _WIDTH)]
    if composer.habit("documents_arguments"):
        optional = _optional_arrays(composer.scope.body, composer.presence_tests)
        names = (param.name for param in (*composer.inputs, *composer.outputs))
        lines += _section("Args", [(n, composer.descriptions[n] + ", optional" * (n in optional)) for n in names])
    return tuple(lines)


def kernel_name(composer: Composer) -> str:
    """Name the kernel after its last step that writes arrays, or else after its first result or that result's step."""
    if writers := composer.writers:
        action = writers[-1].name
    else:
        key = composer.stored[0].key
        last = next((recipe for recipe in reversed(composer.applied) if key in recipe.results), None)
        is_named_for_it = last is not None and composer.chance("kernel_is_named_for_a_step")
        noun = last.name if last and is_named_for_it else composer.noun(key)
        is_verb = last is not None and is_named_for_it and (bool(last.changes) or is_action(last.name))
        verb = "update" if last and last.changes else composer.choose("kernel_verb")
        owned = composer.subject not in noun and composer.chance("kernel_name_has_its_subject")
        action = noun if is_verb else f"{verb}_{f'{composer.subject}_' * owned}{noun}"
    name = composer.convention("kernel_names").format(action)
    return composer.module_names.fresh([name, f"{action}_kernel"], unlike=composer.names)


def _optional_arrays(body: Sequence[Statement], presence_tests: Sequence[tuple[Expr, str]]) -> set[str]:
    """Find the arrays that the kernel uses only under a test of whether they were given."""
    tests = {id(test): name for test, name in presence_tests}
    return set(tests.values()) - set(_unguarded(body, tests))


def _tested(condition: Expr | None, tests: _Tests) -> set[str]:
    """Find the arrays that must have been given if the condition holds."""
    if condition is not None and (condition.form, condition.text) == ("infix", "and"):
        return {name for side in condition.args for name in _tested(side, tests)}
    return {tests[id(condition)]} if id(condition) in tests else set()


def _unguarded(body: Sequence[Statement], tests: _Tests) -> Iterator[str]:
    """Find the names that these statements use outside of a test for them."""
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


def true_body(composer: Composer) -> tuple[Statement, ...]:
    """Return the kernel's statements without its false comments."""
    unfounded = (comment for comment, recipe in composer.headings if not composer.wording_holds(recipe))
    # Compare comments by identity, because the same words may be true in another place.
    return _without(composer.scope.body, set(map(id, (*composer.withdrawn, *unfounded))))


def true_helpers(composer: Composer) -> tuple[Function, ...]:
    """Return the kernel's helpers without their false docstrings."""
    return tuple(
        helper.function if composer.wording_holds(recipe) else replace(helper.function, docstring=())
        for recipe, helper in composer.helpers.items()
    )


def _without(body: Sequence[Statement], unwanted: set[int]) -> tuple[Statement, ...]:
    def cleaned(statement: Statement) -> Statement:
        if isinstance(statement, Branch):
            return Branch(tuple((test, _without(arm, unwanted)) for test, arm in statement.arms))
        if isinstance(statement, For | While):
            return statement._replace(body=_without(statement.body, unwanted))
        return statement

    return tuple(cleaned(statement) for statement in body if id(statement) not in unwanted)
