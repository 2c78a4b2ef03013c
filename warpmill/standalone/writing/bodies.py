"""Get a function's body ready to be written. That is done once for both targets, and once for all kernels."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from warpmill.standalone.passes.control import without_idle_exits
from warpmill.standalone.passes.inlining import inline_temporaries
from warpmill.standalone.tree.nodes import (
    Atomic,
    Block,
    Call,
    Constant,
    Expr,
    Function,
    Item,
    Passing,
    Variable,
    nodes_of,
    variables_of,
    writes_of,
)
from warpmill.standalone.tree.statements import Return
from warpmill.standalone.tree.storage import accesses_of
from warpmill.standalone.tree.types import Pointer, Struct, has_pointers
from warpmill.standalone.writing.declarations import with_declarations
from warpmill.standalone.writing.expressions import is_named_component
from warpmill.standalone.writing.lines import INDENT, wrapped
from warpmill.standalone.writing.lowering import is_update, lowered
from warpmill.standalone.writing.names import GlobalNames
from warpmill.standalone.writing.statements import StatementWriter

# Enough for the library's functions that a chunk of kernels uses.
_MOST_KEPT = 1024


class Written(NamedTuple):
    """A function's parameters, and the lines between its braces."""

    parameters: list[str]
    lines: list[str]


class ReadyBody:
    """A function with its body as C++ can express it, and with its variables declared."""

    def __init__(self, function: Function, body: Block, has_threads: bool) -> None:
        self._function, params = function, function.params
        body = lowered(without_idle_exits(inline_temporaries(body, params, with_effects=True), Return), has_threads)
        self._variables = {*params, *variables_of(body)}
        self._body = with_declarations(body, params)
        # A `+=` comes last, since it is shorter if there is a `+` to write it with.
        self.needs = sorted(_one_for_each_need((*params, *nodes_of(body))), key=is_update)
        self._written: dict[tuple[str, ...], Written] = {}

    def written(self, names: GlobalNames, used: tuple[str, ...], kernel_params: tuple[Variable, ...] | None) -> Written:
        """`used` are the global names of its `needs`. An entry point is also given the forward kernel's parameters."""
        if kernel_params is not None:
            return self._write(names, used, kernel_params)
        # Nothing but those names can make a helper's text differ.
        if used not in self._written:
            self._written[used] = self._write(names, used, None)
        return self._written[used]

    def _write(self, names: GlobalNames, used: tuple[str, ...], kernel_params: tuple[Variable, ...] | None) -> Written:
        function, is_kernel = self._function, kernel_params is not None
        # A launcher binds by name, so a backward kernel cannot reuse the name of a parameter that it does not take.
        writer = StatementWriter(names, set(used), {*self._variables, *(kernel_params or ())}, self._writable())
        # The author's parameters choose their names before those that were made up.
        for param in sorted(function.params, key=lambda param: param.is_temporary):
            writer.introduce(param, is_parameter=True)
        parameters = [_parameter(function, param, writer.declarator(param), is_kernel) for param in function.params]
        if function.native is None:
            return Written(parameters, writer.block(self._body, INDENT))
        return Written(parameters, [part for line in function.native.splitlines() for part in wrapped(INDENT + line)])

    def _writable(self) -> set[Variable]:
        """Return the pointers that cannot be const."""
        if self._function.native is not None:
            return set(self._function.params)
        if not any(isinstance(variable.type, Pointer) for variable in self._variables):
            return set()
        touched = accesses_of(self._function)
        return {each.variable for each in touched.written | touched.kept}


_ready = lru_cache(maxsize=_MOST_KEPT)(ReadyBody)


def ready_helper(function: Function, body: Block, has_threads: bool) -> ReadyBody:
    """Get a helper ready, unless that has been done. Only its atomics depend on whether threads run at once."""
    has_atomics = function.writes_memory and any(isinstance(node, Atomic) for node in nodes_of(body))
    return _ready(function, body, has_threads and has_atomics)


def _one_for_each_need(nodes: Iterable[Expr]) -> list[Expr]:
    """Of the nodes that need the same definitions, keep the first."""
    firsts: dict[object, Expr] = {}
    for node in nodes:
        need: object = node.__class__
        if isinstance(node, Call):
            need = node.function
        elif isinstance(node, Constant):
            need = node
        elif isinstance(node, Item) and not is_named_component(node):
            need = node.args[0].type
        firsts.setdefault((need, node.type), node)
    return list(firsts.values())


def _parameter(function: Function, param: Variable, declarator: str, is_kernel: bool) -> str:
    type_name, _, name = declarator.rpartition(" ")
    if param.passing is not Passing.VALUE:
        return f"{type_name}& {name}"
    if isinstance(param.type, Struct) and not is_kernel and param not in writes_of(function.body):
        # A reference would see the changes that the function makes to the original.
        may_change = function.writes_memory and not has_pointers(param.type)
        is_shared = any(each.type == param.type and each.passing is not Passing.VALUE for each in function.params)
        if not (may_change or is_shared):
            return f"const {type_name}& {name}"
    return declarator
