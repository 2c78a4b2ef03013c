"""Composing a whole kernel: a first step that shows its type, more moves, and stores for the unused values.

A move adds statements, up to the line count `end`, and returns False if it does not apply.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache

from warpmill.generate.composition.composer import AXES, Composer, DeadEndError
from warpmill.generate.composition.control import choice, guard, loop, option
from warpmill.generate.composition.docstrings import kernel_docstring, kernel_name, true_body, true_helpers
from warpmill.generate.composition.formulas import formula
from warpmill.generate.composition.loads import MAX_RANK
from warpmill.generate.composition.steps import fits, produce
from warpmill.generate.composition.stores import store, store_together
from warpmill.generate.policies.domains import Domain
from warpmill.generate.policies.kernel_types import Policy, Size
from warpmill.generate.recipes.model import Menu, Quantity, Recipe, Use
from warpmill.generate.tree import Assign, Function, Param, Program, Style, group, plain
from warpmill.generate.types import INT, Type
from warpmill.records.rng import Rng

# After this many moves fail in a row, the recipes count as used up.
_PATIENCE = 8
# The first step may take this many lines even in a kernel meant to be shorter, as some types' features need them.
_LEAST_OPENING = 16
# The generic domain has too few recipes to fill a kernel longer than this, which would be mostly formulas.
_MOST_GENERIC = 100


def _is_open(composer: Composer, recipe: Recipe) -> bool:
    """Whether each of the recipe's results is new, a change to what it takes, or a term of an unused sum."""
    for key in recipe.results:
        if key in composer.scope.values and key not in recipe.changes:
            is_term = len(recipe.results) == 1 and composer.quantities[key].joined_by == "sum"
            return is_term and key in composer.scope.unused
    return True


def _step(composer: Composer, end: int, boosts: Mapping[Recipe, float]) -> bool:
    """Add one of the recipes in `boosts`, which multiplies their weights."""
    recipe = composer.pick((each for each in boosts if fits(composer, each, end) and _is_open(composer, each)), boosts)
    if recipe is not None:
        produce(composer, recipe, end)
    return recipe is not None


def _follow(composer: Composer, end: int) -> bool:
    """Add a step that takes an unused value, preferring the latest."""
    consumers = composer.menu.consumers
    unused = enumerate(composer.scope.unused, 1)
    return _step(composer, end, {recipe: float(rank) for rank, key in unused for recipe in consumers.get(key, ())})


def _begin(composer: Composer, end: int) -> bool:
    """Add any step, preferring one that takes values which are already at hand."""
    known = composer.scope.values.keys() - set(AXES)
    return _step(composer, end, {each: 1.0 + 6 * len(known.intersection(each.takes)) for each in composer.menu.steps})


@cache
def _showing(menu: Menu, signature: str) -> list[Recipe]:
    wanted = set(signature.split())
    return [recipe for recipe in (*menu.steps, *menu.loops) if not recipe.shows.isdisjoint(wanted)]


def _show(composer: Composer, end: int) -> bool:
    """Add a recipe with a trait that the kernel's type is named for."""
    showing = _showing(composer.menu, composer.policy.signature)
    recipe = composer.pick(each for each in showing if fits(composer, each, end))
    if recipe is not None and recipe.use is Use.LOOP:
        return loop(composer, end, [recipe])
    return recipe is not None and _step(composer, end, {recipe: 1.0})


MOVES: dict[str, Callable[[Composer, int], bool]] = {
    "show": _show,
    "begin": _begin,
    "follow": _follow,
    "formula": formula,
    "choice": choice,
    "option": option,
    "guard": guard,
    "loop": loop,
}


def _finish(composer: Composer, is_last: bool) -> None:
    """Store every unused value. One that no array can hold, such as a tile, goes to a recipe that writes it."""
    unused = composer.scope.unused
    while key := next((key for key in unused if composer.quantities[key].is_transient), None):
        recipe = composer.pick(each for each in composer.menu.consumers.get(key, ()) if not each.results)
        if recipe is None:
            raise DeadEndError
        produce(composer, recipe, composer.lines)
        unused = composer.scope.unused
    if is_last and len(unused) > 1 and "results" not in composer.structs and composer.habit("stores_a_struct"):
        store_together(composer, list(unused))
    # Store the latest value first, because its statement may be merged with its store.
    for key in reversed(list(unused)):
        store(composer, key, is_last)


def _start_afresh(composer: Composer) -> None:
    """Store and forget all values, so that the same recipes can be applied again to new arrays."""
    _finish(composer, is_last=False)
    composer.scope.values = {key: value for key, value in composer.scope.values.items() if key in AXES}
    composer.storage, composer.recipe_arrays = {}, {}
    composer.spent_recipes = len(composer.applied)


def _launch(composer: Composer, batch_rank: int) -> None:
    """Emit the call of `wp.tid()`. Its first `batch_rank` indices pick a world or batch."""
    domain, subject = composer.domain, composer.subject
    names = composer.choose(f"batch_names_{batch_rank}").split() if batch_rank else []
    names += composer.rng.pick(domain.index_names).format(subject).split()
    composer.thread = tuple(plain("name", composer.names.fresh_or_prefixed([name]), type_=INT) for name in names)
    composer.batch = composer.thread[:batch_rank]
    for key, index in zip(AXES, composer.thread[batch_rank:], strict=False):
        description = f"index of the {subject}" if domain.axes == 1 else "index along an axis"
        composer.quantities[key] = Quantity(key=key, type=INT, nouns=(index.text,), description=description)
        composer.scope.values[key] = index
    composer.emit(Assign(group(*composer.thread), "=", plain("call", "wp.tid")))


def _style(policy: Policy, domain: Domain, size: Size, rng: Rng) -> Style:
    def habit(name: str) -> bool:
        return rng.chance(policy.chances[name])

    precision = rng.weighted(policy.choices["precision"])
    # Long chains of operations in float16 leave nothing but rounding error.
    is_sound = precision != "float16" or (domain.allows_half and size.most <= 30)
    return Style(
        precision=precision if is_sound else "float32",
        backward=rng.chance(policy.backward),
        call_spelling=habit("call_spelling"),
        annotate_returns=habit("annotate_returns"),
        explicit_scalars=habit("explicit_scalars"),
        bare_constants=habit("bare_constants"),
        signature_width=rng.weighted(policy.choices["signature_width"]),
    )


def _composer(policy: Policy, size: Size, rng: Rng) -> Composer:
    """Choose the domain, the style and the launch, and start a kernel with them."""
    domain = rng.weighted(policy.domains)
    style, element = _style(policy, domain, size, rng), rng.weighted(domain.elements or policy.values)
    if not (element.is_float or domain.elements):
        style = replace(style, backward=False)
    ranks = {rank: weight for rank, weight in policy.ranks.items() if rank + domain.axes <= MAX_RANK}
    batch_rank = 0 if domain.is_tiled else rng.weighted(ranks)
    barred = {"forward_only": style.backward, "unbatched": batch_rank > 0}
    barred |= {"float32_only": style.precision != "float32", "atomic": style.precision == "float16"}
    traits = frozenset((*policy.barred, *filter(barred.get, barred)))
    composer = Composer(rng, policy, size, style=style, domain=domain, element=element, barred=traits)
    _launch(composer, batch_rank)
    return composer


def _has_float_array(composer: Composer, params: list[Param]) -> bool:
    def holds(type_: Type, in_array: bool) -> bool:
        fields = composer.struct_fields.get(type_, ())
        return (type_.is_float and in_array) or any(holds(each.type, in_array or each.rank > 0) for each in fields)

    return any(holds(param.type, param.rank > 0) for param in params)


def compose(policy: Policy, size: Size, rng: Rng) -> Program:
    """Make one attempt at a kernel. Raise DeadEndError if it misses its size or its type's feature."""
    composer = _composer(policy, size, rng)
    if composer.domain.is_generic and size.least > _MOST_GENERIC:
        raise DeadEndError
    lines = rng.between(size.least + 1, size.most)
    # Real kernels tend to be short, so take the smaller of two draws.
    lines = lines if composer.is_small else min(lines, rng.between(size.least + 1, size.most))
    if not composer.is_small and composer.chance("opening_guard"):
        guard(composer, lines // 2)
    if not MOVES[rng.weighted(policy.opening)](composer, max(lines, min(size.most, _LEAST_OPENING)) - 1):
        raise DeadEndError
    failures = 0
    while (end := lines - len(composer.scope.unused)) > composer.lines and failures < 2 * _PATIENCE:
        failures = 0 if MOVES[rng.weighted(policy.moves)](composer, end) else failures + 1
        if failures == _PATIENCE and composer.lines < size.least:
            _start_afresh(composer)
    # A small kernel has room for about one recipe, so without a formula small kernels would soon repeat.
    if composer.is_small and composer.scope.unused and composer.chance("small_kernel_ends_in_a_formula"):
        formula(composer, lines)
    _finish(composer, is_last=True)
    has_its_size = size.least <= composer.lines <= size.most and composer.operations <= size.operations
    if composer.traits.isdisjoint(policy.signature.split()) or not composer.outputs or not has_its_size:
        raise DeadEndError
    return _program(composer)


def _held_first(structs: Mapping[Type, list[Param]]) -> list[tuple[Type, list[Param]]]:
    """Sort structs so that each is defined before the one that holds it."""

    def depth(type_: Type) -> int:
        return 1 + max(depth(field.type) for field in structs[type_]) if type_ in structs else 0

    return sorted(structs.items(), key=lambda entry: depth(entry[0]))


def _program(composer: Composer) -> Program:
    """Name and document the finished kernel, and gather its module."""
    outputs = composer.outputs
    if composer.habit("arrays_first"):
        composer.inputs.sort(key=lambda param: not param.rank)
    if composer.habit("comments") and composer.habit("marks_outputs"):
        outputs = [outputs[0]._replace(comment=composer.choose("outputs_comment")), *outputs[1:]]
    # Without float inputs and outputs there is no gradient to check, and an unchecked adjoint is useless as data.
    has_gradient = _has_float_array(composer, composer.inputs) and _has_float_array(composer, outputs)
    kernel = Function(
        name=kernel_name(composer),
        params=(*composer.inputs, *outputs),
        body=true_body(composer),
        docstring=kernel_docstring(composer),
    )
    return Program(
        domain=composer.domain.name,
        switched_off=composer.policy.switched_off,
        constants=tuple(composer.module_constants.items()),
        enums=tuple(composer.enums.items()),
        structs=tuple((struct, tuple(fields)) for struct, fields in _held_first(composer.struct_fields)),
        helpers=true_helpers(composer),
        kernel=kernel,
        style=replace(composer.style, backward=composer.style.backward and has_gradient),
    )
