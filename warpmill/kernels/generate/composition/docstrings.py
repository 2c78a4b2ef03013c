"""Names and docstrings for functions, from what their code was composed of."""

import textwrap
from collections.abc import Mapping, Sequence

from warpmill.kernels.generate.composition.composer import Composer, fresh
from warpmill.kernels.generate.composition.wording import capitalized, is_action, listed, plural
from warpmill.kernels.generate.recipes.model import Recipe, Use

_WIDTH = 100
_MOST_LISTED = 4


def _section(title: str, entries: Sequence[tuple[str, str]]) -> list[str]:
    """None at all if most entries would only repeat a name."""
    repeats = sum(text.replace(" ", "_") in name for name, text in entries)
    lines = [f"    {name}: {capitalized(text)}." for name, text in entries]
    return ["", f"{title}:", *lines] if 2 * repeats < len(lines) else []


def helper_docstring(composer: Composer, recipe: Recipe, params: Mapping[str, str]) -> tuple[str, ...]:
    if not (composer.habit("docstrings") and composer.chance("helper_has_a_docstring")):
        return ()
    lines, known = textwrap.wrap(composer.rng.pick(recipe.summaries), _WIDTH), composer.quantities
    if params and recipe.use is Use.STEP and composer.habit("documents_arguments"):
        described = {name: known[key].description if key in recipe.takes else key for key, name in params.items()}
        lines += _section("Args", [(name, text.replace("_", " ")) for name, text in described.items()])
        if recipe.results:
            lines += ["", "Returns:", f"    The {listed([known[key].description for key in recipe.results])}."]
    return tuple(lines)


def _writers(composer: Composer) -> list[Recipe]:
    return [recipe for recipe in composer.applied if recipe.use is Use.STEP and not recipe.results]


def kernel_docstring(composer: Composer) -> tuple[str, ...]:
    if not composer.habit("docstrings"):
        return ()
    sentences = list(dict.fromkeys(composer.rng.pick(recipe.summaries) for recipe in _writers(composer)))
    if results := list(dict.fromkeys(quantity.description for quantity in composer.stored)):
        if len(results) > _MOST_LISTED:
            results = [*results[: _MOST_LISTED - 1], "related quantities"]
        subjects = {
            "subject": composer.subject.replace("_", " "),
            "subjects": plural(composer.subject).replace("_", " "),
        }
        sentences.insert(0, composer.choose("summary").format(results=listed(results), **subjects))
    lines = textwrap.wrap(sentences[0], _WIDTH)
    if sentences[1:]:
        lines += ["", *textwrap.wrap(" ".join(sentences[1:]), _WIDTH)]
    if composer.habit("documents_arguments"):
        params = (*composer.inputs, *composer.outputs)
        lines += _section("Args", [(param.name, composer.descriptions[param.name]) for param in params])
    return tuple(lines)


def kernel_name(composer: Composer) -> str:
    """For its last writer; or for its first result, and the step that last changed that."""
    if writers := _writers(composer):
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
