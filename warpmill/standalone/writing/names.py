"""The names of functions, constants and structs. The author's get an underscore where they would clash."""

import re
from collections.abc import Collection, Hashable

from warpmill.records.targets import Target
from warpmill.reference.machine.types import Array, Indexed
from warpmill.standalone.tree.nodes import Constant, Function, Origin
from warpmill.standalone.tree.types import DOUBLE, Buffer, Pointer, Struct, Tensor, Type
from warpmill.standalone.writing.reserved import is_reserved_globally, member_name
from warpmill.standalone.writing.types import name_of_tensor

_LIBRARY_TYPES = re.compile(r"(vec\d+|mat\d+(x\d+)?|quat|transform)(u?[bsil]|h|d|bf|_bool)?")


class GlobalNames:
    def __init__(self, target: Target, library_names: Collection[str]) -> None:
        """`library_names` are those of the library's functions that the code uses."""
        self._target, self._library_names = target, library_names
        self.of_the_library: set[str] = set()
        self._entry_points: set[str] = set()
        self._given: dict[Hashable, str] = {}
        # By name, the parameter types of the functions that have it. Anything else has None, which admits no overload.
        self._taken: dict[str, list[tuple[Type, ...] | None]] = {}

    def _claim(self, owner: Hashable, name: str, params: tuple[Type, ...] | None = None) -> str:
        if owner not in self._given:
            while is_reserved_globally(name) or _LIBRARY_TYPES.fullmatch(name) or self._clashes(name, params):
                name += "_"
            self._taken.setdefault(name, []).append(params)
            self._given[owner] = name
        return self._given[owner]

    def _clashes(self, name: str, params: tuple[Type, ...] | None) -> bool:
        others = [None] if name in self._library_names else self._taken.get(name, [])
        return bool(others) and (params is None or None in others or params in others)

    def clash_with_the_library(self) -> bool:
        return not self.of_the_library.isdisjoint(self._taken.keys() - self._entry_points)

    def name_kernel(self, kernel: Function, name: str) -> None:
        """Give an entry point its name, before any helper can take it. It may overload the library's functions."""
        while is_reserved_globally(name) or _LIBRARY_TYPES.fullmatch(name):
            name += "_"
        self._given[kernel], self._taken[name] = name, [None]
        self._entry_points.add(name)

    def of_function(self, function: Function) -> str:
        if function.origin is Origin.LIBRARY:
            self.of_the_library.add(function.name)
            return function.built_in.get(self._target.name, function.name)
        name = function.name
        return self._claim(function, name, tuple(param.type for param in function.params))

    def of_group(self, group: str) -> str:
        return self._claim(("group", group), group)

    def of_constant(self, constant: Constant) -> str:
        if constant.value is None:
            return constant.name
        if constant.group:
            return f"{self.of_group(constant.group)}::{member_name(constant.name)}"
        # Warp keeps all the digits of a constant that is cast to float64, so one name may stand for two numbers.
        is_second = constant not in self._given and constant.name in self._taken and constant.type == DOUBLE
        return self._claim(constant, constant.name + "_DOUBLE" * is_second)

    def of_type(self, type_: Type) -> str:
        match type_:
            case Tensor():
                return name_of_tensor(type_)
            case Indexed(fields=((_, Array(cell=cell, rank=rank)), _)):
                return self._claim(type_, f"indexed{f'{rank}d' * (rank > 1)}_{self.of_type(cell).replace(' ', '_')}")
            case Struct(name=name):
                return self._claim(type_, name)
            case Pointer(cell=cell) | Buffer(cell=cell):
                return f"{self.of_type(cell)}*"
        return "void"
