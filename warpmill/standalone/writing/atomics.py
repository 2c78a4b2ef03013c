"""CUDA's atomics, and overloads of them for the types that CUDA has none for."""

from collections.abc import Callable
from functools import cache

from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.tree.building import call
from warpmill.standalone.tree.nodes import Atomic, Expr, Function, Operation, Origin, Variable
from warpmill.standalone.tree.types import Pointer, Tensor, tensor
from warpmill.standalone.writing.types import has_named_components, name_of_tensor, parts_of_tensor

_NAMES = {"cas": "atomicCAS"}
_WORDS = ("int32", "uint32", "uint64")
_BUILT_IN = {
    "add": (*_WORDS, "float32", "float64"),
    "sub": ("int32", "uint32"),
    "min": (*_WORDS, "int64"),
    "max": (*_WORDS, "int64"),
    "exch": (*_WORDS, "float32"),
} | dict.fromkeys(("and", "or", "xor", "cas"), _WORDS)
# For each float: the integer that atomicCAS takes for it, and the conversions to and from that.
_BITS = {
    "float32": ("int", "__float_as_int({})", "__int_as_float({})"),
    "float64": ("unsigned long long", "__double_as_longlong({})", "__longlong_as_double({})"),
}
_UPDATES = {
    "add": "old + value",
    "min": "value < old ? value : old",
    "max": "value > old ? value : old",
    "exch": "value",
}


def on_cuda(atomic: Atomic, negated: Callable[[Expr], Expr]) -> Expr:
    """Write an atomic as a call. CUDA subtracts only integers, so for other types it adds the `negated` value."""
    (place, *operands), kind, type_ = atomic.args, atomic.kind, tensor(atomic.type)
    if kind == "sub" and (type_.shape or type_.dtype.name not in _BUILT_IN[kind]):
        kind, operands = "add", [negated(operands[0])]
    return call(_function(kind, type_), Operation(Pointer(type_), (place,), operator="address"), *operands)


@cache
def _function(kind: str, type_: Tensor) -> Function:
    name = _NAMES.get(kind, f"atomic{kind.capitalize()}")
    operands = (Variable(type_, name=own) for own in ("expected", "value")[kind != "cas" :])
    params = (Variable(Pointer(type_), name="address"), *operands)
    function = Function(name, params, type_, origin=Origin.LIBRARY, has_hidden_effects=True)
    if type_.shape:
        function.native = _by_part(name, type_)
        function.native_calls = tuple(_function(kind, part) for part in parts_of_tensor(type_))
    elif type_.dtype.name in _BUILT_IN[kind]:
        function.built_in = {"cuda": name}
    elif type_.dtype.name == "int64":
        args = ", ".join(param.name for param in params)
        function.native = f"return {name}((unsigned long long*){args});"
    else:
        function.native = _by_swapping(kind, type_)
    return function


def _by_part(name: str, type_: Tensor) -> str:
    if type_.kind == "transform" or has_named_components(type_):
        members = "pq" if type_.kind == "transform" else "xyzw"[: type_.shape[0]]
        return "return {" + ", ".join(f"{name}(&address->{own}, value.{own})" for own in members) + "};"
    loop = f"for (int i = 0; i < {type_.shape[0]}; ++i) old[i] = {name}(&(*address)[i], value[i]);"
    return f"{name_of_tensor(type_)} old;\n{loop}\nreturn old;"


def _by_swapping(kind: str, type_: Tensor) -> str:
    """Write an atomic on a float as a loop that tries again until no other thread has come between."""
    name = name_of_tensor(type_)
    if not type_.is_float or (kind == "cas" and type_.dtype.name not in _BITS):
        raise UntranslatableError(f"an atomic on a {type_.dtype.name}")
    if type_.dtype.name in _BITS:
        word, to_bits, from_bits = _BITS[type_.dtype.name]
        load = f"old = {from_bits.format('assumed')};"
    else:
        word, to_bits, from_bits, load = "unsigned short", f"{name}({{}}).bits", "", "old.bits = assumed;"
    if kind == "cas":
        swapped = f"atomicCAS(({word}*)address, {to_bits.format('expected')}, {to_bits.format('value')})"
        return f"return {from_bits.format(swapped)};"
    update = _UPDATES[kind] if from_bits else _UPDATES[kind].replace("old +", "(float)old +")
    return (
        f"{word}* bits = ({word}*)address;\n{word} seen = *bits, assumed;\n{name} old;\ndo {{\n"
        f"    assumed = seen;\n    {load}\n    seen = atomicCAS(bits, assumed, {to_bits.format(update)});\n"
        "} while (seen != assumed);\nreturn old;"
    )
