"""The data files of generator version 2 hang together."""

import ast

import pytest

from warpmill.generate.policies.version2 import domains
from warpmill.generate.policies.version2.operations import OPERATIONS
from warpmill.generate.policies.version2.types import VERSION_2
from warpmill.generate.recipes.model import Use
from warpmill.generate.recipes.reading import library_of
from warpmill.generate.recipes.signatures import signatures_on

DOMAINS = {name: each for name, each in vars(domains).items() if isinstance(each, domains.Domain)}


@pytest.mark.parametrize("name", DOMAINS)
def test_recipes_take_and_give_only_quantities_of_their_domain(name):
    domain = DOMAINS[name]
    library = library_of(domain.package, domain.files)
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
    policies = VERSION_2.policies.values()
    assert {domain for policy in policies for domain in policy.choices["domain"]} == set(DOMAINS.values())
    types = {type_ for policy in policies for type_ in policy.values}
    offered = {each.name for type_ in types for each in signatures_on("warpmill.generate.data", type_, "float32")}
    assert OPERATIONS.keys() <= offered
