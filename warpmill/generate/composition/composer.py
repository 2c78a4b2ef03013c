"""The state of a kernel while it is composed: which quantities it holds, and what they are called."""

import keyword
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, count
from typing import Any, NamedTuple

from warpmill.generate.builders.function import DeadEndError, FunctionBuilder
from warpmill.generate.builders.names import Names
from warpmill.generate.builders.program import ProgramBuilder
from warpmill.generate.builders.scope import Scope, Site
from warpmill.generate.composition.wording import uncapitalized
from warpmill.generate.policies.policy import Domain
from warpmill.generate.recipes.menu import menu_of
from warpmill.generate.recipes.model import Quantity, Recipe, Use, type_for
from warpmill.generate.recipes.reading import library_of
from warpmill.generate.tree.nodes import Assign, Comment, Expr, Param, Statement
from warpmill.generate.tree.types import OPAQUE, Type

_RESERVED = frozenset((*keyword.kwlist, "abs", "bool", "enum", "float", "int", "len", "max", "min", "range", "type"))
_SMALL = 8
# The keys of the thread's indices.
AXES = ("i", "j", "k")


def fresh(names: Names, candidates: Sequence[str], unlike: Names | None = None) -> str:
    """A number says nothing, so it is the last resort."""
    numbered = (f"{candidates[0]}{'_' * candidates[0][-1].isdigit()}{n}" for n in count(2))
    free = (name for name in chain(candidates, numbered) if name not in names and name not in _RESERVED)
    return names.fresh([next(name for name in free if unlike is None or name not in unlike)])


class Helper(NamedTuple):
    name: str
    # Those of its recipe that this variation of it uses.
    params: tuple[str, ...]
    # The struct in which it returns several results, and their fields.
    record: Type | None = None
    fields: tuple[str, ...] = ()


@dataclass(kw_only=True)
class Storage:
    """Where a quantity is read from."""

    array: Expr
    layout: str
    # Of the array's cells, or of their field.
    cell: Type
    is_batched: bool
    field: str = ""
    # Whether any thread reads another's cell, so that none may write its own.
    is_shared: bool = False


class Composer(FunctionBuilder):
    """A scope's values are keyed by quantity."""

    def __init__(self, program: ProgramBuilder, domain: Domain, element: Type, barred: frozenset[str]) -> None:
        super().__init__(program)
        self.domain, self.element, self.barred = domain, element, barred
        self.is_small = program.size.most <= _SMALL
        self.library = library_of(domain.package, domain.files)
        self.menu = menu_of(self.library, element, barred)
        self.quantities = dict(self.library.quantities)
        # What one thread works on, and the leading indices that say in which world or batch.
        self.subject = self.rng.pick(domain.subjects.split())
        self.batch: Site = ()
        self.traits: set[str] = set()
        # In the order of their code. Those before `spent_recipes` were applied to other arrays, and may be again.
        self.applied: list[Recipe] = []
        self.spent_recipes = 0
        # The quantities that are being computed, and the indices that are being looped over.
        self.pending: list[str] = []
        self.looping: list[str] = []
        self.helpers: dict[Recipe, Helper] = {}
        # By the name that recipes give them: the constants, literals and arguments made so far.
        self.constants: dict[str, Expr | None] = {}
        self.uniform_values: dict[str, Expr] = {}
        self.storage: dict[str, Storage] = {}
        # The arrays that recipes index by themselves, each with the batch's indices if it has those axes.
        self.recipe_arrays: dict[str, tuple[Expr, Site]] = {}
        self.structs: dict[str, Expr] = {}
        self.enums: dict[str, tuple[str, ...]] = {}
        # For the docstring: what each parameter holds, and the quantities that were stored.
        self.descriptions: dict[str, str] = {}
        self.stored: list[Quantity] = []
        # False once a guard skips some entries, or a result is joined over threads or has an optional array.
        self.writes_every_cell = True
        # The descriptions that recipes have replaced, by quantity.
        self.redescribed: dict[str, str] = {}
        # The expressions that test whether an array was given, each with the array's name.
        self.presence_tests: list[tuple[Expr, str]] = []
        # The comments that stand above recipes, and those comments that are known to be false.
        self.headings: list[tuple[Comment, Recipe]] = []
        self.withdrawn: list[Comment] = []
        # For each result of a formula: the quantity that it began with, its range, and the operation that gave it.
        self.formula_results: dict[str, tuple[str, str, str]] = {}
        # The statements that only load, since the last paragraph began.
        self.loads: list[Statement] = []
        self._noun_places: dict[str, int] = {}
        self._struct_types: dict[str, Type] = {}
        self._decided: dict[str, Any] = {}
        self._open: list[Scope] = []
        self._last_definition: Statement | None = None
        self._last_heading: Comment | None = None

    @property
    def writers(self) -> list[Recipe]:
        """The steps so far that write arrays of their own."""
        return [recipe for recipe in self.applied if recipe.use is Use.STEP and not recipe.results]

    def habit(self, name: str) -> bool:
        """A choice that an author makes once for a whole kernel."""
        if name not in self._decided:
            self._decided[name] = self.chance(name)
        return bool(self._decided[name])

    def choose(self, name: str, among: Iterable[Any] | None = None) -> Any:
        weights = self.program.policy.choices[name]
        return self.rng.weighted(weights if among is None else {option: weights[option] for option in among})

    def convention(self, name: str) -> Any:
        """As a habit, among several."""
        if name not in self._decided:
            self._decided[name] = self.choose(name)
        return self._decided[name]

    def pick(self, recipes: Iterable[Recipe], boosts: Mapping[Recipe, float] | None = None) -> Recipe | None:
        weights = {recipe: recipe.weight * (boosts or {}).get(recipe, 1.0) for recipe in recipes}
        return self.rng.weighted(weights) if weights else None

    def type_of(self, name: str | Type) -> Type:
        """A struct of the recipes' is defined when it is first named."""
        if isinstance(name, Type) or name not in self.library.structs:
            return type_for(name, self.element) or OPAQUE
        if name not in self._struct_types:
            fields = [Param(field, self.type_of(type_)) for field, type_ in self.library.structs[name].items()]
            self._struct_types[name] = Type(fresh(self.program.names, [name]))
            self.program.structs[self._struct_types[name]] = fields
            self.traits.add("struct")
        return self._struct_types[name]

    def noun(self, key: str) -> str:
        """Quantities that differ only in a number or a letter get theirs from the same place in their lists."""
        nouns, family = self.quantities[key].nouns, re.sub(r"(\d|_[ab])$", "", key)
        if family not in self._noun_places:
            self._noun_places[family] = self.rng.between(0, len(nouns) - 1)
        return nouns[self._noun_places[family] % len(nouns)]

    def nouns(self, key: str) -> list[str]:
        return [self.noun(key), *self.quantities[key].nouns, *[key] * key.isidentifier()]

    def as_computed(self, key: str) -> Quantity:
        """The quantity, with a description that holds for the way in which this kernel computes it."""
        quantity = self.quantities[key]
        return replace(quantity, description=self.redescribed[key]) if key in self.redescribed else quantity

    def wording_holds(self, recipe: Recipe) -> bool:
        """Whether the recipe's summaries are true in this kernel. Ask only when the kernel is complete."""
        return recipe.rests_on.isdisjoint(self.redescribed)

    def local(self, candidates: Sequence[str], type_: Type) -> Expr:
        variable = Expr("name", fresh(self.names, candidates), (), type_)
        self.scope.mutable.append(variable.text)
        return variable

    def assign(self, candidates: Sequence[str], value: Expr) -> Expr:
        variable = self.local(candidates, value.type)
        self.define_as(variable, value)
        return variable

    def define_as(self, variable: Expr, value: Expr, heading: Comment | None = None) -> None:
        """The first and only assignment of a variable so far. `heading` is the comment that describes the value."""
        self._last_definition, self._last_heading = Assign(variable, "=", value), heading
        self.emit(self._last_definition)

    def inlined(self, variable: Expr) -> Expr:
        """If the last statement only defined the variable, its value in place of both."""
        last = self.scope.body[-1] if self.scope.body else None
        if not (last is self._last_definition and isinstance(last, Assign) and last.target is variable):
            return variable
        self.scope.body.pop()
        self.program.lines -= 1
        self.scope.values = {key: value for key, value in self.scope.values.items() if value is not variable}
        return last.value._replace(type=variable.type) if last.value.form not in ("new", "number") else last.value

    def inlined_for_change(self, variable: Expr) -> Expr:
        """As `inlined`, for a caller that turns the value into another. The comment on the old value is withdrawn."""
        value = self.inlined(variable)
        if value is not variable:
            self.withdraw(self._last_heading)
        return value

    def is_mutable(self, value: Expr) -> bool:
        return value.form == "name" and value.text in self.scope.mutable

    def hold(self, key: str, value: Expr) -> None:
        """Make it the quantity's value, which some statement must use."""
        self.scope.unused.pop(key, None)
        self.expose(key, value)

    def take(self, key: str) -> Expr | None:
        value = self.scope.values.get(key)
        for scope in (*self._open, self.scope):
            if value is not None and scope.unused.get(key) is value:
                del scope.unused[key]
        return value

    @contextmanager
    def nested(self, is_loop: bool = False) -> Iterator[list[Statement]]:
        self._open.append(self.scope)
        with self.block(1 if is_loop else None) as body:
            yield body
            if not body:
                raise DeadEndError
        self._open.pop()

    def paragraph(self, *wordings: str) -> Comment | None:
        """Set what follows apart, with the loads made for it. Returns the comment above it, if it gets one."""
        body, heading, comment = self.scope.body, [Comment()] * self.habit("blank_lines"), None
        if wordings and self.habit("comments") and self.chance("step_has_a_comment"):
            heading.append(comment := self.comment(self.rng.pick(wordings)))
        start = len(body)
        while start and any(body[start - 1] is load for load in self.loads):
            start -= 1
        # Those at the top of a block stay there.
        start = start if start > 1 else len(body)
        body[start:start], self.loads = heading, []
        return comment

    def paragraph_for(self, recipe: Recipe) -> Comment | None:
        """As `paragraph`, with one of the recipe's summaries as the comment."""
        comment = self.paragraph(*recipe.summaries)
        if comment is not None:
            self.headings.append((comment, recipe))
        return comment

    def withdraw(self, comment: Comment | None) -> None:
        """Mark a comment as false, so that it is not printed."""
        if comment is not None:
            self.withdrawn.append(comment)

    def comment(self, text: str) -> Comment:
        if self.habit("lowercase_comments"):
            return Comment(uncapitalized(text).removesuffix("."))
        return Comment(text if self.habit("comments_end_in_a_stop") else text.removesuffix("."))
