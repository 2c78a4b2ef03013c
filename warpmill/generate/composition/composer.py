"""The state of a kernel while it is composed: its statements so far, the quantities it holds, and their names."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from warpmill.generate.composition.wording import Names, family_of, uncapitalized
from warpmill.generate.policies.domains import Domain
from warpmill.generate.policies.kernel_types import Policy, Size
from warpmill.generate.recipes.model import Quantity, Recipe, Use, menu_of, type_for
from warpmill.generate.recipes.reading import library_of
from warpmill.generate.tree import Assign, Branch, Comment, Do, Expr, Function, Param, Statement, Style, plain
from warpmill.generate.types import OPAQUE, Type
from warpmill.records.rng import Rng

# A kernel of at most this many lines is written more tersely.
_SMALL = 8
# The keys of the thread's indices.
AXES = ("i", "j", "k")
# The indices of one array cell.
Site = tuple[Expr, ...]


class DeadEndError(Exception):
    """This attempt cannot give a sound kernel of the wanted size, so the generator starts another."""


@dataclass(kw_only=True)
class Scope:
    """A block of statements that is being filled, with the values that it can see."""

    body: list[Statement] = field(default_factory=list)
    # By quantity: the values that may be read here, and those made in this block that nothing has used yet.
    values: dict[str, Expr] = field(default_factory=dict)
    unused: dict[str, Expr] = field(default_factory=dict)
    # The variables of this block. They may be changed, because no loop carries the change into its next iteration.
    mutable: list[str] = field(default_factory=list)


class Helper(NamedTuple):
    function: Function
    # The recipe's parameters that this variation of it uses.
    params: tuple[str, ...]
    # The struct in which it returns several results, and their fields.
    record: Type | None = None
    fields: tuple[str, ...] = ()


@dataclass(kw_only=True)
class Storage:
    """The array that a quantity is read from, and how it is laid out."""

    array: Expr
    layout: str
    # The type of the array's cells, or of the field in them that holds the quantity.
    cell: Type
    is_batched: bool
    field: str = ""
    # Whether a thread reads another thread's cell. If so, writing in place would be a race.
    is_shared: bool = False


def _weight(type_: Type) -> float:
    """Weigh an operation. One on vectors or matrices counts for more, because the IR spells out their types."""
    return 1.0 if type_.components == 1 else 1.5


def _operations(expr: Expr | None) -> float:
    if expr is None or expr.form in ("name", "type"):
        return 0.0
    return _weight(expr.type) * (1 + (expr.form == "index")) + math.fsum(map(_operations, expr.args))


class Composer:
    """One attempt at a kernel. The moves add to it, and make every random choice through it."""

    def __init__(
        self,
        rng: Rng,
        policy: Policy,
        size: Size,
        *,
        style: Style,
        domain: Domain,
        element: Type,
        barred: frozenset[str],
    ) -> None:
        self.rng, self.policy, self.size, self.style = rng, policy, size, style
        self.domain, self.element, self.barred = domain, element, barred
        self.is_small = size.most <= _SMALL
        self.library = library_of(domain.files)
        self.menu = menu_of(self.library, element, barred)
        # The size so far, with the helpers.
        self.lines = 0
        self.operations = 0.0
        self.module_names = Names()
        self.module_constants: dict[str, Expr] = {}
        self.struct_fields: dict[Type, list[Param]] = {}
        self.names = Names(self.module_names)
        self.inputs: list[Param] = []
        self.outputs: list[Param] = []
        # The block that is being filled, and those around it.
        self.scope = Scope()
        self.outer_scopes: list[Scope] = []
        self.thread: Site = ()
        self.quantities = dict(self.library.quantities)
        # The noun for what one thread works on, and the leading thread indices that pick its world or batch.
        self.subject = self.rng.pick(domain.subjects.split())
        self.batch: Site = ()
        self.traits: set[str] = set()
        # The recipes applied so far, in the code's order. The first `spent_recipes` may be used again, on new arrays.
        self.applied: list[Recipe] = []
        self.spent_recipes = 0
        # The quantities that are being computed, and the indices that are being looped over.
        self.pending: list[str] = []
        self.looping: list[str] = []
        self.helpers: dict[Recipe, Helper] = {}
        # The constants, literals and uniform arguments made so far, by the name that recipes use for them.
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
        # False once a guard skips some entries, or a result is stored atomically or to an optional array.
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
        # The statements in the current paragraph that only load a value.
        self.loads: list[Statement] = []
        self._noun_places: dict[str, int] = {}
        self._struct_types: dict[str, Type] = {}
        self._decided: dict[str, Any] = {}
        self._last_definition: Assign | None = None
        self._last_heading: Comment | None = None

    @property
    def writers(self) -> list[Recipe]:
        """The steps so far that write arrays of their own."""
        return [recipe for recipe in self.applied if recipe.use is Use.STEP and not recipe.results]

    def chance(self, name: str) -> bool:
        return self.rng.chance(self.policy.chances[name])

    def habit(self, name: str) -> bool:
        """Make a yes-or-no choice once, and keep to it for the whole kernel."""
        if name not in self._decided:
            self._decided[name] = self.chance(name)
        return bool(self._decided[name])

    def choose(self, name: str, among: Iterable[Any] | None = None) -> Any:
        weights = self.policy.choices[name]
        return self.rng.weighted(weights if among is None else {option: weights[option] for option in among})

    def convention(self, name: str) -> Any:
        """Choose among several options once, and keep to it for the whole kernel."""
        if name not in self._decided:
            self._decided[name] = self.choose(name)
        return self._decided[name]

    def pick(self, recipes: Iterable[Recipe], boosts: Mapping[Recipe, float] | None = None) -> Recipe | None:
        """Choose a recipe by its weight times its boost, or return None if there is none to choose."""
        weights = {recipe: recipe.weight * boosts[recipe] if boosts else recipe.weight for recipe in recipes}
        return self.rng.weighted(weights) if weights else None

    def type_of(self, name: str | Type) -> Type:
        """Look up a type. A recipe's struct is added to the module when it is first named."""
        if isinstance(name, Type) or name not in self.library.structs:
            return type_for(name, self.element) or OPAQUE
        if name not in self._struct_types:
            fields = [Param(member, self.type_of(type_)) for member, type_ in self.library.structs[name].items()]
            self._struct_types[name] = Type(self.module_names.fresh([name]))
            self.struct_fields[self._struct_types[name]] = fields
            self.traits.add("struct")
        return self._struct_types[name]

    def quantity_type(self, key: str) -> Type:
        return self.type_of(self.quantities[key].type)

    def noun(self, key: str) -> str:
        """Choose the quantity's name. Siblings such as `pose_a` and `pose_b` get matching names."""
        nouns, family = self.quantities[key].nouns, family_of(key)
        if family not in self._noun_places:
            self._noun_places[family] = self.rng.between(0, len(nouns) - 1)
        return nouns[self._noun_places[family] % len(nouns)]

    def nouns(self, key: str) -> list[str]:
        """List the names that a variable for the quantity could have, with the chosen one first."""
        return [self.noun(key), *self.quantities[key].nouns, *[key] * key.isidentifier()]

    def as_computed(self, key: str) -> Quantity:
        """Return the quantity, with a description that is true of the way this kernel computes it."""
        quantity = self.quantities[key]
        return replace(quantity, description=self.redescribed[key]) if key in self.redescribed else quantity

    def wording_holds(self, recipe: Recipe) -> bool:
        """Whether the recipe's summaries are true in this kernel. Ask only when the kernel is complete."""
        return recipe.rests_on.isdisjoint(self.redescribed)

    def constant(self, name: str, value: Expr) -> Expr:
        """Add a constant to the module, and return its name."""
        name = self.module_names.fresh([name.upper()], unlike=self.names)
        self.module_constants[name] = value
        return plain("name", name, type_=value.type)

    def emit(self, statement: Assign | Do | Branch) -> None:
        """Append a statement and count its size. The statements in a branch's arms have been counted already."""
        exprs: Sequence[Expr | None]
        match statement:
            case Assign(target, operator, value):
                exprs = (*target.args[1:], value) if target.form == "index" else (value,)
                self.operations += _weight(value.type) * (target.form != "name" or operator != "=")
            case Do(call):
                exprs = (call,)
            case Branch(arms):
                exprs = [condition for condition, _ in arms]
        self.operations += math.fsum(map(_operations, exprs))
        self.lines += len(statement.arms) if isinstance(statement, Branch) else 1
        self.scope.body.append(statement)

    def local(self, candidates: Sequence[str], type_: Type) -> Expr:
        """Name a new variable, with the first of the candidates that is free."""
        variable = Expr("name", self.names.fresh(candidates), (), type_)
        self.scope.mutable.append(variable.text)
        return variable

    def assign(self, candidates: Sequence[str], value: Expr) -> Expr:
        """Put the value in a new variable, and return that."""
        variable = self.local(candidates, value.type)
        self.define_as(variable, value)
        return variable

    def define_as(self, variable: Expr, value: Expr, heading: Comment | None = None) -> None:
        """Emit a variable's first assignment. `heading` is the comment that describes the value."""
        self._last_definition, self._last_heading = Assign(variable, "=", value), heading
        self.emit(self._last_definition)

    def inlined(self, variable: Expr) -> Expr:
        """If the last statement defined this variable, remove it and return the value. Else return the variable."""
        last = self.scope.body[-1] if self.scope.body else None
        if not (last is self._last_definition and isinstance(last, Assign) and last.target is variable):
            return variable
        self.scope.body.pop()
        self.lines -= 1
        self.scope.values = {key: value for key, value in self.scope.values.items() if value is not variable}
        return last.value._replace(type=variable.type) if last.value.form not in ("new", "number") else last.value

    def inlined_for_change(self, variable: Expr) -> Expr:
        """Inline a variable that the caller will turn into another value, and withdraw the comment on the old one."""
        value = self.inlined(variable)
        if value is not variable:
            self.withdraw(self._last_heading)
        return value

    def is_mutable(self, value: Expr) -> bool:
        return value.form == "name" and value.text in self.scope.mutable

    def hold(self, key: str, value: Expr) -> None:
        """Make this the quantity's value, which some later statement must use."""
        self.scope.unused.pop(key, None)
        self.scope.values[key] = self.scope.unused[key] = value

    def take(self, key: str) -> Expr | None:
        """Return the quantity's value, if there is one, and mark it as used."""
        value = self.scope.values.get(key)
        for scope in (*self.outer_scopes, self.scope):
            if value is not None and scope.unused.get(key) is value:
                del scope.unused[key]
        return value

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """Open a nested block. It must not be empty, and must use every value that it makes."""
        self.outer_scopes.append(self.scope)
        self.scope = Scope(values=dict(self.scope.values))
        yield self.scope.body
        if self.scope.unused or not self.scope.body:
            raise DeadEndError
        self.scope = self.outer_scopes.pop()

    def paragraph(self, *wordings: str) -> Comment | None:
        """Start a paragraph above the loads made for the next step. Return its comment, if it gets one."""
        body, heading, comment = self.scope.body, [Comment()] * self.habit("blank_lines"), None
        if wordings and self.habit("comments") and self.chance("step_has_a_comment"):
            heading.append(comment := self.comment(self.rng.pick(wordings)))
        start = len(body)
        while start and any(body[start - 1] is load for load in self.loads):
            start -= 1
        # Loads at the top of a block stay above the comment.
        start = start if start > 1 else len(body)
        body[start:start], self.loads = heading, []
        return comment

    def paragraph_for(self, recipe: Recipe) -> Comment | None:
        """Start a paragraph whose comment is one of the recipe's summaries."""
        comment = self.paragraph(*recipe.summaries)
        if comment is not None:
            self.headings.append((comment, recipe))
        return comment

    def withdraw(self, comment: Comment | None) -> None:
        """Mark a comment as false, so that it is not printed."""
        if comment is not None:
            self.withdrawn.append(comment)

    def comment(self, text: str) -> Comment:
        """Make a comment, with this kernel's habits of capitals and full stops."""
        if self.habit("lowercase_comments"):
            return Comment(uncapitalized(text).removesuffix("."))
        return Comment(text if self.habit("comments_end_in_a_stop") else text.removesuffix("."))
