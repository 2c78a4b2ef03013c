"""How the code that Warp generates, and its support for that code on the host, differ between its releases."""

from pathlib import Path

import warp as wp

from warpmill.compiler.ir import needs_whole_blocks
from warpmill.records.warp_releases import release_of, without_build

VERSION = without_build(wp.__version__)
RELEASE = release_of(VERSION)

# From 1.19 on a CPU kernel is a template, with one instance for any strides and one for contiguous arrays.
_CPU_KERNEL_IS_TEMPLATE = RELEASE >= (1, 19)
# What precedes a CPU kernel's name where it is defined, and what follows the name in a call.
CPU_KERNEL_HEAD = "template <bool wp_linear_contiguous>\nstatic void " if _CPU_KERNEL_IS_TEMPLATE else "void "
CPU_KERNEL_INSTANCE = "<false>" if _CPU_KERNEL_IS_TEMPLATE else ""

# From 1.18 on Warp can run a block of several threads on the host, tiles included.
HAS_BLOCKS_ON_HOST = RELEASE >= (1, 18)
# The headers that each unit starts with, to make up for what this Warp lacks.
STAND_IN_HEADERS = () if HAS_BLOCKS_ON_HOST else (Path(__file__).resolve().with_name("fibers.h"),)


def why_not_on_host(cuda: str) -> str:
    """Say why this Warp's headers cannot run the CUDA code on the host, or return an empty string if they can."""
    if HAS_BLOCKS_ON_HOST or not needs_whole_blocks(cuda):
        return ""
    return f"Warp {VERSION} has no tile code for a whole block on the host, so its tiles take a GPU"
