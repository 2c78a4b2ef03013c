"""Declaring and naming the kernel's parameters, and the fields of the structs that may hold them."""

import keyword
from collections.abc import Sequence

from warpmill.generate.composition.composer import Composer
from warpmill.generate.composition.wording import camel_case, owned_by, plural
from warpmill.generate.recipes.model import LAUNCH, THREAD, Quantity
from warpmill.generate.tree import Expr, Param, plain
from warpmill.generate.types import BOOL, Type


def new_struct(composer: Composer, nouns: Sequence[str]) -> Type:
    struct = Type(composer.module_names.fresh(list(map(camel_case, nouns)), unlike=composer.names))
    composer.struct_fields[struct] = []
    composer.traits.add("struct")
    return struct


def add_field(composer: Composer, struct: Type, names: Sequence[str], like: Param) -> str:
    """Add a field of the same type as `like`, under the first free name. Return that name."""
    fields = composer.struct_fields[struct]
    # Warp's C++ for a struct with a field `rhs` does not compile.
    taken = {"rhs", *keyword.kwlist, *(field.name for field in fields)}
    name = next(name for name in (*names, *(f"{names[0]}{n}" for n in range(2, len(taken) + 3))) if name not in taken)
    fields.append(like._replace(name=name))
    return name


def parameter(composer: Composer, names: Sequence[str], like: Param, description: str, is_output: bool = False) -> Expr:
    """Add a parameter of the same type as `like` to the kernel, under the first free name."""
    name = composer.names.fresh(names)
    (composer.outputs if is_output else composer.inputs).append(like._replace(name=name))
    composer.descriptions[name] = description
    return plain("name", name, type_=like.type)


def _holder(composer: Composer, role: str) -> Expr:
    """Return the struct argument that holds the model's arrays, the state's, the outputs or the settings."""
    if role not in composer.structs:
        noun = composer.choose(f"{role}_struct")
        struct = new_struct(composer, composer.rng.shuffled([noun, f"{composer.subject}_{noun}"]))
        if role == "material":
            outer = _holder(composer, "settings")
            name = add_field(composer, outer.type, [noun], Param("", struct))
            composer.structs[role] = plain("member", name, outer, type_=struct)
        else:
            described = {"model": "shared arrays", "state": "input arrays", "outputs": "arrays to write"}.get(
                role, role
            )
            composer.structs[role] = parameter(composer, [noun], Param("", struct), described, role == "outputs")
    return composer.structs[role]


def declare(composer: Composer, role: str, names: Sequence[str], like: Param, description: str) -> Expr:
    """Declare a new argument of the kernel, or a new field of a struct argument."""
    habit = "settings_in_a_struct" if role == "settings" else "arrays_in_a_struct"
    if like.indexed or not (composer.habit(habit) and composer.chance("argument_is_a_field")):
        return parameter(composer, names, like, description, role == "outputs")
    is_nested = role == "settings" and composer.habit("nested_structs") and composer.chance("field_is_nested")
    holder = _holder(composer, "material" if is_nested else role)
    return plain("member", add_field(composer, holder.type, names, like), holder, type_=like.type)


def array_names(composer: Composer, quantity: Quantity) -> list[str]:
    """List names for an input's array, starting with the form that this kernel usually has."""
    noun = composer.noun(quantity.key)
    if quantity.owner == LAUNCH:
        return [f"{noun}_in", plural(noun)]
    owned = owned_by(composer.subject if quantity.owner == THREAD else quantity.owner, noun)
    # A flag's name is an adjective, which has no plural.
    nouns = noun if composer.type_of(quantity.type) is BOOL else plural(noun)
    if quantity.is_index:
        return composer.rng.shuffled(
            [owned, *(f"{quantity.key.removesuffix('_index')}_{end}" for end in ("ids", "indices"))]
        )
    usual = composer.convention("input_names").format(noun=noun, nouns=nouns, owned=owned)
    return [
        usual if quantity.owner == THREAD else owned,
        owned,
        plural(noun),
        f"{owned}_in",
        *map(plural, composer.nouns(quantity.key)),
    ]


def output_names(composer: Composer, noun: str) -> list[str]:
    owned = owned_by(composer.subject, noun)
    usual = composer.convention("output_names").format(noun=noun, nouns=plural(noun), owned=owned)
    return [usual, f"{noun}_out", f"{owned}_out"]
