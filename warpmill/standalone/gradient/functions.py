"""Make the backward function of a kernel, and of each helper that its gradient goes through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property, partial
from typing import NamedTuple

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.gradient.activity import Activity, active_parameters
from warpmill.standalone.gradient.additions import without_atomics
from warpmill.standalone.gradient.chain_rule import Backward, ChainRule, Role, Taken
from warpmill.standalone.gradient.exits import with_exits_last, without_returns_in_loops
from warpmill.standalone.gradient.ownership import Ownership
from warpmill.standalone.gradient.replay import Replayer
from warpmill.standalone.gradient.simplifying import simplified_body
from warpmill.standalone.gradient.statements import Reverser
from warpmill.standalone.gradient.sweep import ArrayGradients, Sweep
from warpmill.standalone.tree.building import zero
from warpmill.standalone.tree.nodes import (
    Block,
    Cell,
    CustomGradient,
    Expr,
    Function,
    Passing,
    Statement,
    Unknown,
    Variable,
    nodes_of,
    variables_of,
    writes_of,
)
from warpmill.standalone.tree.rewriting import map_statements
from warpmill.standalone.tree.statements import Assign, Comment, Return
from warpmill.standalone.tree.storage import accesses_of
from warpmill.standalone.tree.types import VOID, Buffer, has_floats, points_to_floats


class Atomics(Enum):
    """Where a gradient is added to an array atomically."""

    NOWHERE = auto()
    WHERE_SHARED = auto()
    EVERYWHERE = auto()


class Gradient(NamedTuple):
    kernel: Function
    # Why no backward kernel may be able to give the gradient. Only the check can tell whether that is so.
    doubt: str | None


def _reached(function: Function) -> Iterator[Function]:
    seen, waiting = {function}, [function]
    while waiting:
        yield (current := waiting.pop())
        waiting += [callee for callee in current.callees if callee not in seen]
        seen.update(current.callees)


def _refuse_pointers_to_local_arrays(body: Block) -> None:
    for node in nodes_of(body):
        for arg in () if isinstance(node, Cell) else node.args:
            if isinstance(arg, Variable) and isinstance(arg.type, Buffer):
                raise UntranslatableError("a gradient beside a local array that is sliced or passed to a helper")


def _prepared(body: Block, arrays: ArrayGradients) -> Block:
    """Drop the comments, set a pointer to the gradients beside each local pointer, and restructure the exits."""

    def changed(statement: Statement) -> list[Statement]:
        if isinstance(statement, Assign) and points_to_floats(statement.target.type):
            return [Assign(arrays.of(statement.target), arrays.of(statement.value)), statement]
        return [] if isinstance(statement, Comment) else [statement]

    _refuse_pointers_to_local_arrays(body)
    return with_exits_last(without_returns_in_loops(map_statements(body, changed)))


def _used(takes: dict[Variable, Taken], body: Block) -> dict[Variable, Taken]:
    """Keep the parameters that a backward function's body mentions."""
    mentioned = variables_of(body)
    return {param: taken for param, taken in takes.items() if param in mentioned}


@dataclass(frozen=True, kw_only=True)
class _Plain:
    """The backward function of one function, before it is simplified."""

    forward: Function
    body: Block
    takes: dict[Variable, Taken]
    # The parameter whose gradient it returns, if any.
    returned: Variable | None
    sweep: Sweep
    # The backward functions that it calls, by their forward ones.
    callees: dict[Function, Backward]
    # What it was simplified to, by the body that this started from: with its atomics, or without.
    simplified: dict[Block, Backward] = field(default_factory=dict)


class Differentiator:
    """Makes a kernel's gradient with atomics or without. What is the same in both is made only once."""

    def __init__(self, kernel: Function, thread: tuple[Variable, ...], guards_zeros: bool, atomics: Atomics) -> None:
        self._kernel, self._thread, self._guards_zeros, self._atomics = kernel, thread, guards_zeros, atomics
        self._replayer = Replayer()
        self._plain: dict[Function, _Plain] = {}
        self._made: dict[tuple[Function, bool], Backward] = {}
        # The helpers whose gradient the author wrote.
        self._custom: dict[Function, Backward] = {}

    @cached_property
    def _active(self) -> dict[Function, set[Variable]]:
        return active_parameters(self._kernel)

    @cached_property
    def _ownership(self) -> Ownership:
        return Ownership(self._kernel, self._thread)

    def gradient(self, with_atomics: bool) -> Gradient:
        backward = self._backward_of(self._kernel, with_atomics).function
        for function in _reached(backward):
            for node in nodes_of(function.body):
                if isinstance(node, Unknown):
                    raise UntranslatableError(node.reason)
        if not backward.writes_memory:
            raise UntranslatableError("its backward pass would have nothing to do")
        lost = sorted({str(each) for each in accesses_of(backward).read & accesses_of(self._kernel).written})
        doubts = [
            f"it follows the author's gradient of `{each.name}`, and is wrong as Warp's is" for each in self._custom
        ]
        doubts += [f"the kernel overwrites `{name}`, which its gradient needs" for name in lost]
        return Gradient(backward, next(iter(doubts), None))

    def _backward_of(self, function: Function, with_atomics: bool) -> Backward:
        custom = function.read_gradient and function.read_gradient()
        if isinstance(custom, CustomGradient):
            return self._custom.setdefault(function, _custom(function, custom))
        if (function, with_atomics) not in self._made:
            self._made[function, with_atomics] = self._derived(function, with_atomics)
        return self._made[function, with_atomics]

    def _derived(self, function: Function, with_atomics: bool) -> Backward:
        plain = self._plain.get(function)
        if plain is None or any(
            self._backward_of(each, with_atomics) is not own for each, own in plain.callees.items()
        ):
            plain = self._plain[function] = self._swept(function, with_atomics)
        body = plain.body if with_atomics else without_atomics(plain.body)
        if body not in plain.simplified:
            plain.simplified[body] = self._simplified(plain, body)
        return plain.simplified[body]

    def _is_own_in(self, function: Function) -> Callable[[Expr], bool]:
        if self._atomics is Atomics.WHERE_SHARED:
            return partial(self._ownership.is_own, function)
        is_alone = self._atomics is Atomics.NOWHERE
        return lambda _: is_alone

    def _swept(self, function: Function, with_atomics: bool) -> _Plain:
        """Go through a function backward. `with_atomics` chooses only the backward functions that it calls."""
        callees: dict[Function, Backward] = {}

        def backward_of(callee: Function) -> Backward:
            return callees.setdefault(callee, self._backward_of(callee, with_atomics))

        arrays, active = ArrayGradients(), self._active[function]
        body = _prepared(function.body, arrays)
        sweep, takes = Sweep(Activity(body, active), arrays, self._is_own_in(function)), dict[Variable, Taken]()
        versions = self._take_values(function, arrays, takes)
        seed = Variable(function.result, name="d_result") if has_floats(function.result) else None
        if seed:
            takes[seed] = Taken(Role.SEED, None)
        is_plain = seed is not None and not any(points_to_floats(param.type) for param in function.params)
        returned = next(iter(active)) if is_plain and len(active) == 1 else None
        returned = returned if returned and returned.passing is Passing.VALUE else None
        kept_apart = self._take_gradients(function, sweep, takes, active - {returned})

        with sweep.nested() as code:
            chain = ChainRule(sweep, backward_of, self._guards_zeros)
            Reverser(sweep, chain, self._replayer, seed).round_trip(body, versions)
            sweep.versions, sweep.source = {}, None
            for param in (param for param in function.params if param in active and param.passing is Passing.REFERENCE):
                sweep.initialized(param)
            for param, outside in kept_apart.items():
                if param in sweep.seeded:
                    sweep.adjoints[stand_in := replace(param)] = outside
                    sweep.seeded.add(stand_in)
                    sweep.add(stand_in, sweep.adjoint(param))
            if returned:
                sweep.emit(Return(sweep.adjoint(returned) if returned in sweep.seeded else zero(returned.type)))
        return _Plain(forward=function, body=tuple(code), takes=takes, returned=returned, sweep=sweep, callees=callees)

    def _simplified(self, plain: _Plain, body: Block) -> Backward:
        function, takes, returned = plain.forward, plain.takes, plain.returned
        fixed = frozenset((*takes, *self._thread) if function is self._kernel else ())
        simple = simplified_body(body, tuple(takes), fixed, function, plain.sweep)
        used = _used(takes, simple)
        backward = Function(
            f"{function.name}_backward",
            tuple(used),
            returned.type if returned else VOID,
            simple,
            origin=function.origin,
        )
        return Backward(backward, tuple(used.values()), function.params.index(returned) if returned else None)

    def _take_values(
        self, function: Function, arrays: ArrayGradients, takes: dict[Variable, Taken]
    ) -> dict[Variable, Variable]:
        """Add the parameters for the forward call's arguments, and return them as their variables' first versions."""
        versions = {}
        for position, param in enumerate(function.params):
            if param.passing is not Passing.RESULT:
                versions[param] = (
                    param if param.passing is Passing.VALUE else replace(param, passing=Passing.VALUE, version_of=param)
                )
                takes[versions[param]] = Taken(Role.VALUE, position)
            if param.passing is not Passing.RESULT and points_to_floats(param.type):
                arrays.of(param)
                takes[arrays.variables[param]] = Taken(Role.ARRAY_GRADIENT, position)
        return versions

    def _take_gradients(
        self, function: Function, sweep: Sweep, takes: dict[Variable, Taken], active: set[Variable]
    ) -> dict[Variable, Variable]:
        """Add the parameters for gradients. Return those that a local gradient must be added to at the end."""
        kept_apart, assigned = {}, writes_of(function.body)
        params = sorted(enumerate(function.params), key=lambda pair: pair[1].passing is not Passing.RESULT)
        for position, param in (pair for pair in params if pair[1] in active):
            is_seed = param.passing is Passing.RESULT
            gradient = Variable(
                param.type, name=f"d_{param.name}", passing=Passing.VALUE if is_seed else Passing.REFERENCE
            )
            takes[gradient] = Taken(Role.SEED if is_seed else Role.GRADIENT, position)
            if param.passing is Passing.VALUE and param in assigned:
                # The caller's gradient may already hold something, which the assignment's reverse would clear.
                kept_apart[param] = gradient
            else:
                sweep.adjoints[param] = gradient
                sweep.seeded.add(param)
        return kept_apart


def _custom(helper: Function, custom: CustomGradient) -> Backward:
    """Give the author's own gradient the parameters that every backward function has."""
    own, takes = custom.function, dict[Variable, Taken]()
    if changed := sorted(str(each) for each in accesses_of(own).written if each.variable in own.params):
        raise UntranslatableError(f"the author's gradient of `{helper.name}` changes `{changed[0]}`")
    inputs = [param for param in helper.params if param.passing is not Passing.RESULT]
    for position, param in enumerate(own.params[: len(inputs)]):
        takes[param] = Taken(Role.VALUE, position)
        if param in custom.arrays:
            takes[custom.arrays[param]] = Taken(Role.ARRAY_GRADIENT, position)
    for position, param in enumerate(own.params[len(inputs) :], len(inputs)):
        takes[param] = Taken(Role.SEED, position if position < len(helper.params) else None)
    for position, param in enumerate(own.params[: len(inputs)]):
        if param in custom.adjoints:
            takes[custom.adjoints[param]] = Taken(Role.GRADIENT, position)
    used = _used(takes, own.body)
    return Backward(
        Function(f"{helper.name}_backward", tuple(used), VOID, own.body, comments=own.comments), tuple(used.values())
    )
