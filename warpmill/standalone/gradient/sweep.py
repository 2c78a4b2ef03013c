"""The state of one function's reverse sweep: its gradient variables, and the code so far."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.gradient.activity import Activity
from warpmill.standalone.gradient.additions import Addition
from warpmill.standalone.gradient.algebra import part_of, total
from warpmill.standalone.gradient.replay import Versions
from warpmill.standalone.passes.inlining import is_trivial
from warpmill.standalone.tree.building import field, is_zero, parts_of, zero
from warpmill.standalone.tree.nodes import (
    Cell,
    Construct,
    Expr,
    Field,
    Item,
    Literal,
    Operation,
    Statement,
    Variable,
    root_variable,
    writes_of,
)
from warpmill.standalone.tree.rewriting import renamed, substituted
from warpmill.standalone.tree.sources import note_source
from warpmill.standalone.tree.statements import Assign, If
from warpmill.standalone.tree.types import (
    Buffer,
    Pointer,
    Struct,
    has_floats,
    members,
    points_to_floats,
    tensor,
)


class ArrayGradients:
    """Pointers to the gradients of arrays. A struct that holds arrays has a twin that holds their gradients."""

    def __init__(self) -> None:
        self.variables: dict[Variable, Variable] = {}

    def of(self, value: Expr) -> Expr:
        match value:
            case Variable(name=name):
                if value not in self.variables:
                    self.variables[value] = Variable(value.type, name=f"{name}_grad", is_temporary=True)
                return self.variables[value]
            case Field(args=(owner,)):
                return value.with_args([self.of(owner)])
            case Operation() | Construct():
                return value.with_args(self.of(arg) if points_to_floats(arg.type) else arg for arg in value.args)
        raise UntranslatableError("a gradient through an array that a helper returns")


class Sweep:
    """Collects the code that goes through a function backward.

    A variable is *seeded* while its gradient may be other than zero. Until then the gradient's variable has no value,
    so the first term is assigned to it and not added.
    """

    def __init__(self, activity: Activity, arrays: ArrayGradients, is_own: Callable[[Expr], bool]) -> None:
        """`is_own` tells whether no other thread touches a place in an array."""
        self.activity, self.arrays, self._is_own = activity, arrays, is_own
        self.adjoints: dict[Variable, Variable] = {}
        self.seeded: set[Variable] = set()
        # Those of the statement that is being reversed. All code is emitted in terms of them.
        self.versions: Versions = {}
        # The statement of the forward pass that the emitted code is for.
        self.source: Statement | None = None
        self._code: list[Statement] = []
        self._terms: dict[Expr, list[Expr]] = {}

    def adjoint(self, place: Expr) -> Expr:
        """Return the place that holds the gradient of a variable, a cell or a part of one."""
        if isinstance(place, Variable):
            if place not in self.adjoints:
                self.adjoints[place] = Variable(place.type, name=f"d_{place.name}", is_temporary=place.is_temporary)
            return self.adjoints[place]
        owner, *indices = place.args
        is_in_memory = isinstance(place, Cell) and isinstance(owner.type, Pointer)
        return place.with_args((self.arrays.of(owner) if is_in_memory else self.adjoint(owner), *indices))

    def in_order(self, variables: set[Variable]) -> list[Variable]:
        return [variable for variable in self.adjoints if variable in variables]

    def emit(self, *statements: Statement) -> None:
        self.emit_as_is(renamed(statements, self.versions))

    def emit_as_is(self, statements: Sequence[Statement]) -> None:
        note_source(statements, self.source)
        self._code += statements

    def named(self, value: Expr, name: str) -> Variable:
        self.emit(Assign(variable := Variable(value.type, name=name, is_temporary=True), value))
        return variable

    def reusable(self, value: Expr, name: str) -> Expr:
        is_written_out = isinstance(value, Construct) and all(map(is_trivial, value.args))
        return value if is_trivial(value) or is_written_out else self.named(value, name)

    def cleared(self, variables: set[Variable]) -> list[Statement]:
        return [Assign(self.adjoint(variable), zero(variable.type)) for variable in self.in_order(variables)]

    def initialized(self, place: Expr) -> Expr:
        """Return a place's gradient, after making sure that it has a value."""
        root = root_variable(place)
        if root and root not in self.seeded:
            self.seeded.add(root)
            self.emit(Assign(self.adjoint(root), zero(root.type)))
        return self.adjoint(place)

    def take(self, place: Expr, name: str, is_temporary: bool = False) -> Expr | None:
        """Return the gradient of a place that was overwritten, and leave zero there. Return None if it is zero."""
        root = root_variable(place)
        if not has_floats(place.type) or (root and root not in self.seeded):
            return None
        taken = Variable(place.type, name=name, is_temporary=is_temporary or root is not None)
        self.emit(Assign(taken, self.adjoint(place)))
        if isinstance(place, Variable):
            self.seeded.remove(place)
        else:
            self.emit(Assign(self.adjoint(place), zero(place.type)))
        return taken

    def add(self, place: Expr, term: Expr) -> None:
        """Add a term to a place's gradient. The terms of one statement are summed, and written by `flush`."""
        self._terms.setdefault(place, []).append(term)

    def flush(self, last: Variable | None = None) -> None:
        """Write the terms that are waiting. Those of `last` come last, since the others may read its old gradient."""
        terms, self._terms = self._terms, {}
        for place in sorted(terms, key=lambda place: last is not None and root_variable(place) is last):
            if place in terms:
                whole, amounts = self._gathered(place, terms)
                for amount in amounts if isinstance(whole.type, Struct | Buffer) else [total(amounts)]:
                    self._write(whole, amount)

    def _gathered(self, place: Expr, terms: dict[Expr, list[Expr]]) -> tuple[Expr, list[Expr]]:
        """Take a place's terms. Those of a short vector's components go together, if they are its first or all."""
        match place:
            case Item(args=(whole, Literal())) if root_variable(whole) and tensor(whole.type).shape[0] <= 4:
                parts = parts_of(whole)
                if (isinstance(whole, Variable) and whole not in self.seeded) or all(part in terms for part in parts):
                    amounts = (total(terms.pop(part, [zero(part.type)])) for part in parts)
                    return whole, [Construct(whole.type, tuple(amounts))]
        return place, terms.pop(place)

    def _write(self, place: Expr, amount: Expr) -> None:
        if is_zero(amount):
            return
        if isinstance(place, Variable) and place not in self.seeded:
            self.seeded.add(place)
            self.emit(Assign(self.adjoint(place), amount))
        elif isinstance(place.type, Struct):
            amount = self.reusable(amount, "d_value")
            for name in (name for name, member in members(place.type) if has_floats(member)):
                self._write(field(place, name), part_of(field(amount, name)))
        else:
            is_atomic = root_variable(place) is None and not self._is_own(place)
            self.emit(Addition(self.initialized(place), amount, is_atomic).written())

    @contextmanager
    def nested(self) -> Iterator[list[Statement]]:
        """Collect the code of a `with` block in a list of its own."""
        self.flush()
        outer, versions, source, self._code = self._code, self.versions, self.source, []
        yield self._code
        self.flush()
        self._code, self.versions, self.source = outer, versions, source

    def branch(self, test: Expr, if_true: Callable[[], object], if_false: Callable[[], object] = lambda: None) -> None:
        """Emit an `if` with the code that two functions emit. A gradient that one side sets is zero on the other."""
        self.flush()
        before, sides = self.seeded, list[tuple[list[Statement], set[Variable]]]()
        for side in (if_true, if_false):
            self.seeded = set(before)
            with self.nested() as code:
                side()
            sides.append((code, self.seeded))
        self.seeded = sides[0][1] | sides[1][1]
        for (code, own), (other, _) in zip(sides, reversed(sides), strict=True):
            untouched = {each for each in self.seeded - own - before if self.adjoints[each] not in writes_of(code)}
            self.emit(*self.cleared(untouched))
            other[:] = list(_without_first_clearing(other, {self.adjoints[each] for each in untouched}))
            code += self.cleared(self.seeded - own - untouched)

        self.emit_as_is([If(substituted(test, self.versions), tuple(sides[0][0]), tuple(sides[1][0]))])


def _without_first_clearing(code: list[Statement], cleared: set[Variable]) -> Iterator[Statement]:
    """Leave out the statements that clear a gradient which is known to be zero."""
    for statement in code:
        if not (isinstance(statement, Assign) and statement.defined in cleared and is_zero(statement.value)):
            yield statement
            cleared = cleared - statement.writes
