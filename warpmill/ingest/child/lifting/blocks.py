"""Generating a live kernel for a size of block that its tiles allow.

`wp.tile` and `wp.untile` make a tile as wide as the block, so such a kernel may be well typed for one size only.
"""

import re
from typing import Any, NamedTuple

from warpmill.compiler.child.warp_private.modules import block_dim_of, generate_alone
from warpmill.ingest.child.lifting.spelling import UnliftableError
from warpmill.records.targets import CPU, CUDA

_LARGEST_BLOCK = 1024
_POWERS_OF_TWO = {2**exponent for exponent in range(1, 11)}


class Original(NamedTuple):
    code: str
    # The Python functions of the helpers that it calls.
    used: set[Any]
    # What `code` was generated for.
    block_dim: int = CPU.block_dim
    # What the lifted source must declare, if a GPU's usual block does not fit.
    launch_bounds: int | None = None


def original_of(kernel: Any) -> Original:
    """Raises Warp's own error if it refuses the kernel at every size."""
    try:
        original = Original(*generate_alone(kernel, CPU.block_dim))
    except Exception as error:
        if "tile" in f"{kernel.adj.source}{error}" and (fitting := _for_a_gpu(kernel)):
            if fitting.block_dim > CUDA.block_dim:
                limit = f"at most {CUDA.block_dim} are supported"
                raise UnliftableError(f"its tiles need blocks of {fitting.block_dim} threads, and {limit}") from None
            return fitting
        raise
    fitting = _for_a_gpu(kernel) if re.search(r"\bwp::(un)?tile[<(]", original.code) else None
    return original._replace(launch_bounds=fitting.launch_bounds) if fitting else original


def _for_a_gpu(kernel: Any) -> Original | None:
    """At the usual size, or else at the largest that Warp accepts."""
    usual = block_dim_of(kernel, CUDA)
    try:
        return Original(*generate_alone(kernel, usual), usual)
    except Exception as error:
        # The message has the shapes that do not match.
        named = {int(number) for number in re.findall(r"\b\d{1,4}\b", str(error).rpartition("\n")[2])}
    sizes = (size for size in (named | _POWERS_OF_TWO) - {usual} if CPU.block_dim < size <= _LARGEST_BLOCK)
    for size in sorted(sizes, key=lambda size: (size > CUDA.block_dim, -size)):
        try:
            return Original(*generate_alone(kernel, size), size, size)
        except Exception:
            continue
    return None
