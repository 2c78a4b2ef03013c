"""Running a whole launch."""

import ast
from collections.abc import Mapping

import numpy as np

from warpmill.reference.language.calls import Calls
from warpmill.reference.language.module import Module
from warpmill.reference.language.statements import run_function
from warpmill.reference.machine.arrays import View
from warpmill.reference.machine.indexed import IndexedView
from warpmill.reference.machine.lanes import Lanes, Mode
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import Array, Data, Indexed, Struct, Type, working_dtype
from warpmill.reference.machine.values import Record, Value

_PLAIN = Mode()


def run(module: Module, dim: tuple[int, ...], args: Mapping[str, Data], mode: Mode = _PLAIN) -> Memory:
    """Launch the kernel once for each trial. `args` has an array for each leaf, whose first axis is the trial."""
    lanes = Lanes(len(next(iter(args.values()))), dim, module.uses_tiles, mode)
    memory = Memory(lanes, module.leaves, args)

    def argument(path: str, type_: Type) -> Value:
        if isinstance(type_, Array):
            return View(type_, memory, path, (None,) * type_.rank)
        if isinstance(type_, Indexed):
            lanes.without_gradient = "the gradients of indexed arrays are not modelled"
            data, indices = (argument(f"{path}.{name}", field) for name, field in type_.fields)
            assert isinstance(data, View) and isinstance(indices, View)
            return IndexedView(type_, data, indices)
        if isinstance(type_, Struct):
            return Record(type_, {name: argument(f"{path}.{name}", field) for name, field in type_.fields})
        return Numeric(type_, args[path].astype(working_dtype(type_))[lanes.trial])

    def run_helper(definition: ast.FunctionDef, values: dict[str, Value]) -> Value:
        return run_function(calls, definition, values)

    calls = Calls(module, memory, run_helper)
    variables = {name: argument(name, type_) for name, type_ in module.params.items()}
    with np.errstate(all="ignore"):
        run_function(calls, module.kernel, variables)
    memory.check_handles()
    memory.find_races()
    return memory
