"""Writes a test case as the C++ statements that fill its arrays, launch a kernel and check the results."""

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from warpmill.checking.marshal import field_offset
from warpmill.checking.standalone.marshal import Bound, plain_layout
from warpmill.reference.case import UNCHECKED, Arrays, Case
from warpmill.reference.language.module import Module
from warpmill.reference.machine.types import Array, Data, Leaf, Struct, Tensor, Type, leaves
from warpmill.standalone.signature import Binding, Role

_C_TYPES = {
    "bool": "bool", "int8": "signed char", "uint8": "unsigned char", "int16": "short", "uint16": "unsigned short",
    "int32": "int", "uint32": "unsigned", "int64": "long long", "uint64": "unsigned long long",
    "float16": "Short<10>", "bfloat16": "Short<7>", "float32": "float", "float64": "double",
}  # fmt: skip
_WIDTH = 116


def _literal(number: Data) -> str:
    if number.dtype.kind in "biu":
        whole = int(number)
        # The least integer has no literal, since the minus sign is an operator.
        return f"{whole + 1} - 1" if whole == -(2**63) else f"{whole}{'u' * (whole >= 2**63)}"
    text = str(number.astype(np.float32) if number.dtype.itemsize < 4 else number)
    return {"nan": "NAN", str(UNCHECKED): "unchecked"}.get(text, text.replace("inf", "infinity"))


def _braced(numbers: Data | Sequence[int]) -> str:
    return "{" + ", ".join(map(_literal, np.ravel(numbers))) + "}"


def _parts(path: str, type_: Type, offset: int = 0) -> Iterator[tuple[str, Tensor | Array, int]]:
    """Yield the path, type and offset of each field of a value, down to numbers and arrays."""
    if isinstance(type_, Struct):
        for name, field in type_.fields:
            yield from _parts(f"{path}.{name}", field, offset + field_offset(plain_layout(type_), name))
    else:
        yield path, type_, offset


def _block(statements: Iterable[str]) -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, " " * 4, " " * 8, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, statements))


class Statements:
    """The body of the test. Ask for its blocks in order, since each may use the variables of those before."""

    def __init__(self, module: Module, case: Case, for_gpu: bool, block_dim: int) -> None:
        self._module, self._case, self._for_gpu, self._block_dim = module, case, for_gpu, block_dim
        every = (part for name, type_ in module.params.items() for part in _parts(name, type_))
        self._arrays = {path: type_ for path, type_, _ in every if isinstance(type_, Array)}
        self._variables: dict[tuple[str, str], str] = {}

    def _variable(self, path: str, kind: str) -> str:
        """Name a variable. Its kind is a suffix, so that it is no word of C++ or of the test's own code."""
        if (path, kind) not in self._variables:
            name = re.sub(r"\W", "_", f"{path}_{kind}")
            while name in self._variables.values():
                name += "_"
            self._variables[path, kind] = name
        return self._variables[path, kind]

    def _stored_shape(self, path: str) -> tuple[int, ...]:
        return self._case.args[next(leaves(path, self._arrays[path])).path].shape[: self._arrays[path].rank]

    def _shape(self, path: str) -> tuple[int, ...]:
        alias = self._case.aliases.get(path)
        return alias.shape if alias else self._stored_shape(path)

    def _leaves(self) -> list[Leaf]:
        """List the parts of arrays that have numbers of their own."""
        return [leaf for leaf in self._module.leaves if leaf.rank and self._case.args[leaf.path].size]

    def _pointer(self, path: str, kind: str) -> str:
        if 0 in self._shape(path):
            return "nullptr"
        alias = self._case.aliases.get(path)
        start = self._variable(alias.storage if alias else path, f"{kind}_memory")
        offset = alias.offset * plain_layout(self._arrays[path].cell).itemsize if alias else 0
        return f"{start} + {offset}" if offset else start

    def _filled(self, kind: str, values: Arrays) -> Iterator[str]:
        """Allocate every array, or every gradient. Declare the numbers that are set or compared, and set them."""
        for path, array in self._arrays.items():
            if not (cells := math.prod(self._stored_shape(path))):
                continue
            memory, stride = self._variable(path, f"{kind}_memory"), plain_layout(array.cell).itemsize
            yield f"char* {memory} = allocate({cells} * {stride});"
            offsets = {part: offset for part, _, offset in _parts(path, array.cell)}
            for leaf in leaves(path, array):
                if leaf.path not in values and leaf.path not in self._case.expected_grads:
                    continue
                name, label = self._variable(leaf.path, kind), leaf.path + ".grad" * (kind == "grad")
                start = f"{memory} + {offsets[leaf.path]}" if offsets[leaf.path] else memory
                place = f"{start}, {math.prod(leaf.type.shape)}, {stride}, {_braced(self._case.args[leaf.path].shape)}"
                yield f'Numbers<{_C_TYPES[leaf.type.dtype.name]}> {name}{{"{label}", {place}}};'
                if leaf.path in values:
                    yield f"{name}.set({_braced(values[leaf.path])});"

    def _by_value(self, name: str, kind: str) -> Iterator[str]:
        """Build a vector, matrix or struct. As a gradient, a struct holds the pointers to its arrays' gradients."""
        type_, variable = self._module.params[name], self._variable(name, f"{kind}_value")
        yield f"Value {variable}({plain_layout(type_).itemsize});"
        for path, part, offset in _parts(name, type_):
            field = f" /*{path}*/" if path != name else ""
            if isinstance(part, Array):
                yield f"{variable}.point({offset}, {self._pointer(path, kind)});{field}"
                yield f"{variable}.put<int>({offset + 8}, {_braced(self._shape(path))});"
            elif kind != "grad":
                yield f"{variable}.put<{_C_TYPES[part.dtype.name]}>({offset}, {_braced(self._case.args[path])});{field}"

    def _argument(self, binding: Binding, before: list[str]) -> str:
        """Write what is passed for a parameter. Add any statements that it needs to `before`."""
        name, kind = binding.argument, "grad" if binding.role is Role.GRADIENT else "data"
        if binding.role in (Role.LENGTH, Role.DIM):
            return str((self._shape(name) if name else self._case.dim)[binding.axis])
        type_ = self._module.params[name]
        if isinstance(type_, Array):
            return self._pointer(name, kind)
        if isinstance(type_, Tensor) and not type_.shape and not _C_TYPES[type_.dtype.name].startswith("Short"):
            return _literal(self._case.args[name])
        if (name, f"{kind}_value") not in self._variables:
            before += self._by_value(name, kind)
        return self._variable(name, f"{kind}_value")

    def _launch(self, kernel: Bound) -> list[str]:
        before: list[str] = []
        grid = kernel.function.grid(math.prod(self._case.dim), self._block_dim) if self._for_gpu else ()
        arguments = [f"::{kernel.function.name}", *map(str, grid)]
        for parameter, binding in zip(kernel.function.parameters, kernel.bindings, strict=True):
            argument = self._argument(binding, before)
            has_a_name = argument.partition(" ")[0] in self._variables.values()
            arguments.append(argument if has_a_name else f"/*{parameter.name}=*/{argument}")
        return [*before, f"launch({', '.join(arguments)});"]

    def _expectations(self, section: str, kind: str) -> Iterator[str]:
        atols = self._case.atols[section]
        for path, values in getattr(self._case, section).items():
            if values.size:
                tolerances = f", {_braced(atols[path])}" if path in atols else ""
                yield f"{self._variable(path, kind)}.expect({_braced(values)}{tolerances});"

    def inputs(self) -> str:
        return _block(self._filled("data", self._case.args))

    def forward(self, kernel: Bound) -> str:
        case, checks = self._case, []
        plain = [leaf.path for leaf in self._leaves()]
        for group in case.unordered:
            if len(rows := {len(case.args[path]) for path in group}) == 1 and set(group) <= set(plain):
                arrays = ", ".join(self._variable(path, "data") for path in group)
                checks.append(f"check_in_any_order({rows.pop()}, {arrays});")
                plain = [path for path in plain if path not in group]
        checks += [f"{self._variable(path, 'data')}.check();" for path in plain]
        return _block([*self._launch(kernel), *self._expectations("expected", "data"), *checks])

    def backward(self, kernel: Bound) -> str:
        case = self._case
        filled, launch = list(self._filled("grad", case.output_grads)), self._launch(kernel)
        checks = (f"{self._variable(path, 'grad')}.check();" for path, each in case.expected_grads.items() if each.size)
        return _block([*filled, *launch, *self._expectations("expected_grads", "grad"), *checks])
