"""The canary: a sound kernel, with a launch whose results are known. If it fails, the machine is at fault."""

import math
import struct
from collections.abc import Sequence

from warpmill.compiler.launch import Launch, Param
from warpmill.compiler.standalone import Function, Parameter, Requirement, Standalone
from warpmill.records.targets import Target

CANARY = """import warp as wp


@wp.kernel
def canary(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = wp.sin(x[i]) * x[i]
"""
_STANDALONE_CUDA = """extern "C" __global__ void canary(const float* x, float* y, int dim0) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < dim0) y[i] = sinf(x[i]) * x[i];
}"""
_FLOATS = Requirement("pointer", "f", 4, 4, "a pointer to float")
_PARAMETERS = (
    Parameter("x", "float*", _FLOATS),
    Parameter("y", "float*", _FLOATS),
    Parameter("dim0", "int", Requirement("length", "i", 4, 4, "an integer")),
)
# More than one block's worth.
_INPUTS = [n / 100 for n in range(300)]
_CELLS = struct.Struct(f"{len(_INPUTS)}f")
# Warp's launch bounds for one dimension, and its array_t: data, gradient, shape, strides, rank and flags.
_BOUNDS, _ARRAY = struct.Struct("IQQ"), struct.Struct("QQ4i4iHH0Q")


def standalone_canary(target: Target) -> Standalone:
    """Return the canary as standalone code. For the CPU it is only ever compiled, and so is empty."""
    code, parameters = (_STANDALONE_CUDA, _PARAMETERS) if target.for_gpu else ('extern "C" void canary() {}', ())
    return Standalone(parts={"answer": code}, functions={"forward": Function(name="canary", parameters=parameters)})


def canary_launch(standalone: bool) -> Launch:
    """Lay out a forward launch of the canary's IR, or of its standalone CUDA."""
    count = len(_INPUTS)
    array = bytes(8) if standalone else _ARRAY.pack(0, 0, count, 0, 0, 0, 4, 0, 0, 0, 1, 0)
    x, y = (Param(array, pointers=((0, buffer),)) for buffer in (0, 1))
    length = Param(struct.pack("q", count) if standalone else _BOUNDS.pack(count, count, 1), pointers=())
    return Launch(
        params=(x, y, length) if standalone else (length, x, y),
        adjoints=None,
        buffers=(_CELLS.pack(*_INPUTS), bytes(_CELLS.size)),
        reset=(),
        threads=count,
    )


def is_right(buffers: Sequence[bytes]) -> bool:
    """Tell whether the buffers are as that launch should leave them."""
    if [len(buffer) for buffer in buffers] != [_CELLS.size] * 2:
        return False
    pairs = zip(_INPUTS, _CELLS.unpack(buffers[1]), strict=True)
    return all(math.isclose(y, math.sin(x) * x, abs_tol=1e-4) for x, y in pairs)
