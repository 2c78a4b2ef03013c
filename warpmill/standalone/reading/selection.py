"""Read attributes and subscripts."""

import ast
import math
from collections.abc import Sequence

from warpmill.reference.language.meanings import Builtin
from warpmill.reference.machine.types import Array
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.reading import arrays
from warpmill.standalone.reading.arrays import Slice
from warpmill.standalone.reading.scope import Container, Group, Scope, Static, Value, View, expression
from warpmill.standalone.tree.building import bare, cell, constant_value, field, integer, item
from warpmill.standalone.tree.nodes import Constant, Construct, Expr, Literal, root_variable
from warpmill.standalone.tree.types import Buffer, Struct, Tensor, matrix, tensor, vector


def attribute(scope: Scope, node: ast.Attribute) -> Value:
    root: ast.expr = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(root, ast.Name) and root.id not in scope.bindings and not _is_constant_vector(scope, node.value):
        return scope.source.static(node, {}, scope)
    return attribute_of(arrays.outline(scope.value(node.value)), node.attr)


def _is_constant_vector(scope: Scope, node: ast.expr) -> bool:
    owner = scope.source.static(node, {}, scope)
    return isinstance(owner, Expr) or (isinstance(owner, Static) and isinstance(owner.meaning, Tensor | Array))


def attribute_of(owner: Value, name: str) -> Value:
    type_ = owner.meaning if isinstance(owner, Static) else owner.type if isinstance(owner, Expr) else None
    match owner, type_, name:
        case Container(), _, _:
            return owner.attribute(name)
        case View(lengths=lengths), _, "shape":
            return Group((*lengths, *[integer(0)] * (4 - len(lengths))))
        case View(lengths=lengths), _, "ndim":
            return bare(len(lengths))
        case (View(cell=held), _, "dtype") | (_, Array(cell=held), "dtype"):
            return Static(held)
        case _, Tensor(), "dtype":
            return Static(type_.scalar)
        case _, Tensor(shape=shape), "length":
            return bare(math.prod(shape))
        case _, Tensor(shape=shape), "shape":
            return Group(tuple(map(bare, shape)))
        case Expr(), Tensor(shape=()), "value":
            return owner
        case Expr(), Struct(fields=fields), _ if isinstance(member := dict(fields).get(name), Array):
            return arrays.member_view(owner, name, member.rank)
    return field(expression(owner), name)


def subscript(scope: Scope, node: ast.Subscript) -> Value:
    written = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    ends = [[key.lower, key.upper, key.step] if isinstance(key, ast.Slice) else [key] for key in written]
    owner, *found = scope.values([node.value, *(end for own in ends for end in own if end)])
    if owner == Static(Builtin("adjoint")) and scope.adjoint:
        return scope.adjoint(found[0])
    if len(found) == 1 and isinstance(found[0], Container):
        axis = next(n for n, key in enumerate(written) if not isinstance(key, ast.Slice))
        return scope.builtin("tile_gather", owner, *found, bare(axis))
    remaining = map(expression, found)
    given = [[next(remaining) if end else None for end in own] for own in ends]
    keys = [own[0] if len(own) == 1 and own[0] else Slice(*own) for own in given]
    if isinstance(owner, Container):
        return owner.select(scope, keys)
    if isinstance(arrays.outline(owner), View):
        return arrays.select_from(scope, owner, keys)
    if isinstance(owner, Group):
        return _from_tuple(scope, owner, keys[0])
    whole = expression(owner)
    if any(isinstance(key, Slice) for key in keys) and not (root_variable(whole) or isinstance(node.ctx, ast.Store)):
        whole = scope.reusable(whole)
    return _components(scope, whole, keys)


def _fixed(scope: Scope, ends: Slice) -> slice:
    return slice(*(None if end is None else scope.whole_number(end) for end in ends))


def _from_tuple(scope: Scope, group: Group, key: Expr | Slice) -> Value:
    if isinstance(key, Slice):
        return Group(group.items[_fixed(scope, key)])
    numbers = [each for each in group.items if isinstance(each, Literal)]
    is_table = len(numbers) == len(group.items) and len({number.type for number in numbers}) == 1
    if group.name and is_table and constant_value(key) is None:
        type_ = Buffer(tensor(numbers[0].type), len(numbers))
        table = Constant(type_, name=group.name, value=Construct(type_, tuple(numbers)), is_authors=True)
        return cell(table, arrays.from_the_start(key, integer(len(numbers))))
    return group.items[scope.whole_number(key)]


def _components(scope: Scope, whole: Expr, keys: Sequence[Expr | Slice]) -> Expr:
    """Select from a vector or a matrix. A slice gives a vector or a matrix that is built of the selected places."""
    if not keys:
        return whole
    (key, *rest), type_ = keys, tensor(whole.type)
    if not type_.shape:
        raise UntranslatableError("an index into a number")
    if not isinstance(key, Slice):
        return _components(scope, item(whole, arrays.from_the_start(key, integer(type_.shape[0]))), rest)
    parts = tuple(_components(scope, item(whole, integer(n)), rest) for n in range(type_.shape[0])[_fixed(scope, key)])
    if not parts:
        raise UntranslatableError("an empty slice of a vector")
    inner = tensor(parts[0].type).shape
    return Construct(matrix(len(parts), inner[0], type_) if inner else vector(len(parts), type_), parts)
