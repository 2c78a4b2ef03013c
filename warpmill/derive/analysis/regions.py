"""Find the pieces of a function that edits work on: movable runs of statements, stores, loads and the thread index."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from warpmill.derive.analysis.flow import Liveness
from warpmill.derive.analysis.function import Effects, Function
from warpmill.derive.analysis.types import Array, Numeric
from warpmill.derive.syntax.code import blocks, dotted, head, is_docstring, root_name

# Calls whose meaning depends on the function that contains them.
_TIED = ("wp.tid", "wp.static", "wp.tile", "wp.untile", "wp.block_dim")


@dataclass(frozen=True, kw_only=True)
class Region:
    """A run of statements, with the variables that it needs from before it and those that it sets for later."""

    statements: Sequence[ast.stmt]
    inputs: list[str]
    outputs: list[str]
    effects: Effects


@dataclass(frozen=True)
class ThreadIndex:
    statement: ast.stmt
    names: list[str]


def thread_index(kernel: Function) -> ThreadIndex | None:
    """Find the kernel's one `i, j = wp.tid()`. Return None if there is no such statement, or the kernel uses tiles."""
    calls = [(dotted(call.func), call) for call in kernel.code.find(ast.Call, kernel.node)]
    takes = [kernel.code.parents[call] for name, call in calls if name == "wp.tid"]
    if len(takes) != 1 or any(name.startswith(("wp.tile", "wp.block_dim")) for name, _ in calls):
        return None
    if not isinstance(takes[0], ast.Assign) or takes[0] not in kernel.node.body:
        return None
    names = [name.id for name in kernel.code.find(ast.Name, takes[0].targets[0])]
    return ThreadIndex(takes[0], names) if set(names) <= kernel.set_once else None


def is_movable(function: Function, node: ast.stmt | ast.expr) -> bool:
    """Say whether code can move to another function: no jump leaves it, and it calls nothing like `wp.tid`."""
    code = function.code
    for inner in code.find(ast.AST, node):
        if isinstance(inner, ast.Return) or (isinstance(inner, ast.Call) and dotted(inner.func).startswith(_TIED)):
            return False
        if isinstance(inner, ast.Break | ast.Continue):
            loops = code.loops_around(inner)
            if not loops or loops[0].lineno < node.lineno:
                return False
    return True


def runs(function: Function, longest: int) -> Iterator[Sequence[ast.stmt]]:
    """Yield each run of up to `longest` movable statements that follow each other in a block."""
    code = function.code
    for block in code.all_blocks:
        movable = [is_movable(function, each) and not (is_docstring(each) or code.is_elif(each)) for each in block]
        for first in range(len(block)):
            for last in range(first, min(first + longest, len(block))):
                if not movable[last]:
                    break
                yield block[first : last + 1]


def _scan(function: Function, block: Sequence[ast.stmt], bound: set[str], exposed: dict[str, None]) -> set[str]:
    """Add to `exposed` what may be read before it is set, and return what is certainly set at the end."""
    for statement in block:
        for name in function.code.find(ast.Name, *head(statement)):
            is_read = isinstance(name.ctx, ast.Load) or isinstance(statement, ast.AugAssign)
            if is_read and name.id in function.locals and name.id not in bound:
                exposed[name.id] = None
        own = bound | function.effects(statement).binds
        ends = [_scan(function, inner, own, exposed) for inner in blocks(statement)]
        if not ends:
            bound = own
        elif isinstance(statement, ast.If) and statement.orelse:
            bound = ends[0] & ends[1]
    return bound


def maybe_unset(function: Function) -> list[str]:
    """List the variables that some path reads before it has set them."""
    exposed: dict[str, None] = {}
    _scan(function, function.node.body, set(function.parameters), exposed)
    return list(exposed)


def region(function: Function, statements: Sequence[ast.stmt], live: Liveness) -> Region | None:
    """Find a run's inputs and outputs. Return None if an input may have no value where the run begins."""
    exposed: dict[str, None] = {}
    bound, effects = _scan(function, statements, set(), exposed), function.effects_under(statements)
    changed = effects.binds | {name for name in effects.updates if not function.holds_memory(name)}
    outputs = [name for name in function.variables_in(*statements) if name in changed & live.after[statements[-1]]]
    inputs = list(exposed | dict.fromkeys(name for name in outputs if name not in bound))
    if not set(inputs) <= set(bound_before(function, statements[0])):
        return None
    return Region(statements=statements, inputs=inputs, outputs=outputs, effects=effects)


def bound_before(function: Function, statement: ast.stmt) -> list[str]:
    """List the variables that certainly have a value where a statement begins."""
    code, names = function.code, set(function.parameters)
    for inner in (statement, *code.ancestors(statement)):
        if inner is function.node or not isinstance(inner, ast.stmt):
            break
        block = code.block_of(inner)
        names = _scan(function, block[: block.index(inner)], names, {})
        if isinstance(loop := code.parents[inner], ast.For):
            names.add(root_name(loop.target))
    return [name for name in function.locals if name in names]


def stored_value(statement: ast.stmt) -> ast.expr | None:
    """Return the expression that a statement assigns, returns or passes to an atomic."""
    match statement:
        case ast.Assign(value=value) | ast.AugAssign(value=value) | ast.Return(value=ast.expr() as value):
            return value
        case ast.Expr(value=ast.Call(func=func, args=[_, *_, value])) if dotted(func).startswith("wp.atomic_"):
            return value
    return None


def destination(statement: ast.stmt) -> str:
    """Name the variable, array or field that a statement stores to: `c` for `a.c[i] = ...`."""
    match statement:
        case ast.Assign(targets=[place]) | ast.AugAssign(target=place) | ast.Expr(value=ast.Call(args=[place, *_])):
            while isinstance(place, ast.Subscript) or getattr(place, "attr", "") in ("x", "y", "z", "w"):
                place = place.value  # type: ignore[attr-defined]
            return getattr(place, "attr", None) or root_name(place)
    return ""


def loads(function: Function, *roots: ast.AST) -> list[ast.Subscript]:
    """List the reads of array elements, except those inside the index of another."""
    types, found = function.types, list[ast.Subscript]()
    for node in function.code.find(ast.Subscript, *roots):
        is_load = isinstance(types.of(node.value), Array) and isinstance(types.of(node), Numeric)
        if is_load and isinstance(node.ctx, ast.Load) and not (found and found[-1] in function.code.ancestors(node)):
            found.append(node)
    return found


def operations(function: Function, *roots: ast.AST) -> int:
    """Count the operators and calls in some code, except for conversions and those in indices."""
    code = function.code
    in_index = {inner for node in code.find(ast.Subscript, *roots) for inner in code.find(ast.expr, node.slice)}
    return sum(
        isinstance(node, ast.BinOp | ast.BoolOp | ast.Compare | ast.IfExp)
        or (isinstance(node, ast.Call) and function.scope.type_named(node.func) is None)
        for node in code.find(ast.expr, *roots)
        if node not in in_index
    )
