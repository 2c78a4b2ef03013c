"""The generator's policies and data files hang together."""

import ast

import pytest

from warpmill.generate.policies import domains
from warpmill.generate.policies.kernel_types import POLICIES, SIZE_LIMITS
from warpmill.generate.policies.operations import OPERATIONS
from warpmill.generate.recipes.model import Use
from warpmill.generate.recipes.reading import library_of
from warpmill.generate.recipes.signatures import signatures_on
from warpmill.records.spec import KERNEL_TYPES, SIZES

pytestmark = pytest.mark.fast

DOMAINS = {name: each for name, each in vars(domains).items() if isinstance(each, domains.Domain)}


def test_every_named_type_has_a_policy_and_every_named_size_has_limits():
    assert POLICIES.keys() == KERNEL_TYPES.keys()
    assert SIZE_LIMITS.keys() == SIZES.keys()


@pytest.mark.parametrize("name", DOMAINS)
def test_recipes_take_and_give_only_quantities_of_their_domain(name):
    domain = DOMAINS[name]
    library = library_of(domain.files)
    known = {*library.quantities, *"ijk"[: domain.axes]}
    recipes = [recipe for recipe in library.recipes.values() if recipe.use is not Use.UTILITY]
    used = {key for recipe in recipes for key in (*recipe.takes, *recipe.results)}
    assert used <= known
    for recipe in recipes:
        names = {node.id for statement in recipe.body for node in ast.walk(statement) if isinstance(node, ast.Name)}
        assert recipe.params.keys() <= names, recipe.name
        assert all(recipe.summaries), recipe.name
        assert {*recipe.descriptions, *recipe.term_descriptions} <= known, recipe.name
        replaced = {key for each in recipes for key in (*each.descriptions, *each.term_descriptions)}
        assert recipe.rests_on <= replaced, recipe.name


def test_every_domain_serves_a_type_and_every_operation_has_an_overload():
    policies = POLICIES.values()
    assert {domain for policy in policies for domain in policy.domains} == set(DOMAINS.values())
    types = {type_ for policy in policies for type_ in policy.values}
    offered = {each.name for type_ in types for each in signatures_on(type_, "float32")}
    assert OPERATIONS.keys() <= offered
