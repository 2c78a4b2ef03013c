"""Names and docstrings for functions, from what their code was composed of."""

import re
import textwrap
from collections.abc import Mapping, Sequence

from warpmill.generate.composition.composer import Composer, fresh
from warpmill.generate.composition.optional import optional_arrays
from warpmill.generate.composition.wording import capitalized, is_action, listed
from warpmill.generate.recipes.model import Recipe, Use
from warpmill.generate.tree.printer import INDENT, LINE_WIDTH

_WIDTH = 100
_MOST_LISTED = 4
# In place of a summary that says "every", when some threads write no cell of their own.
_PLAIN_SUMMARY = "Compute the {results}."


def _section(title: str, entries: Sequence[tuple[str, str]]) -> list[str]:
    """None at all if most entries would only repeat a name."""
    repeats = sum(text.replace(" ", "_") in name for name, text in entries)
    # A line that is too long would make the generator drop the attempt, and so change the kernel's code.
    wrapper = textwrap.TextWrapper(LINE_WIDTH - len(INDENT), initial_indent=INDENT, subsequent_indent=2 * INDENT)
    lines = [line for name, text in entries for line in wrapper.wrap(f"{name}: {capitalized(text)}.")]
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
    lines = textwrap.wrap(composer.rng.pick(recipe.summaries), _WIDTH)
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
    lines = textwrap.wrap(sentences[0], _WIDTH)
    if sentences[1:]:
        lines += ["", *textwrap.wrap(" ".join(sentences[1:]), _WIDTH)]
    if composer.habit("documents_arguments"):
        optional = optional_arrays(composer.scope.body, composer.presence_tests)
        names = (param.name for param in (*composer.inputs, *composer.outputs))
        lines += _section("Args", [(n, composer.descriptions[n] + ", optional" * (n in optional)) for n in names])
    return tuple(lines)


def kernel_name(composer: Composer) -> str:
    """For its last writer; or for its first result, and the step that last changed that."""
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
    return fresh(composer.program.names, [name, f"{action}_kernel"], unlike=composer.names)
