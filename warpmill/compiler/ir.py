"""A kernel's IR, and what can be read from its text: its functions' signatures and the size of its blocks."""

import re
from dataclasses import dataclass

from warpmill.records.targets import CUDA

_SIGNATURE = re.compile(r"(\w+_kernel_(?:forward|backward))\(\n(.*?)\)\n\{", re.DOTALL)
_FIELDS = re.compile(r"^struct wp_args_\w+ \{\n(.*?)^\};", re.DOTALL | re.MULTILINE)
# Setting up the storage for tiles is no sign of one, since Warp before 1.20 does that in every CUDA kernel.
_TILE = re.compile(r"wp::tile_(?!shared_storage_t(?: tile_mem;|::init\(\)))")


@dataclass(frozen=True)
class Ir:
    """One kernel's canonical code for one target."""

    prelude: str
    forward: str
    backward: str | None

    @property
    def text(self) -> str:
        return "\n".join(part for part in (self.prelude, self.forward, self.backward) if part)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Interface:
    """The signature of a kernel's forward or backward function."""

    direction: str
    name: str
    param_types: tuple[str, ...]
    # CPU only: the types in the struct that holds the kernel's arguments.
    field_types: tuple[str, ...]

    @property
    def argument_types(self) -> tuple[str, ...]:
        """The types of the launch bounds and of the kernel's arguments, on either target."""
        return (self.param_types[0], *self.field_types) if self.field_types else self.param_types


def _types(declarations: list[str]) -> tuple[str, ...]:
    return tuple(declaration.strip().rpartition(" ")[0] for declaration in declarations)


def interfaces(ir: Ir) -> dict[str, Interface]:
    """Parse the kernel's signatures, and return them under the keys `forward` and `backward`."""
    declared = _FIELDS.search(ir.prelude)
    fields = _types(declared[1].splitlines()) if declared else ()
    found = {}
    for direction, code in (("forward", ir.forward), ("backward", ir.backward)):
        if code and (match := _SIGNATURE.search(code)):
            params = _types(match[2].split(",\n"))
            found[direction] = Interface(
                direction=direction,
                name=match[1],
                param_types=params,
                field_types=fields,
            )
    return found


def has_grid_stride(code: str) -> bool:
    return re.search(r"for\s*\(\s*size_t\s+_idx", code) is not None


def block_dim(code: str) -> int:
    """Return the threads per block on a GPU, which refuses more than the kernel's `__launch_bounds__`."""
    return min([CUDA.block_dim, *map(int, re.findall(r"__launch_bounds__\(\s*([1-9]\d*)", code))])


def assumes_block_size(code: str) -> bool:
    """Tell whether the code must be compiled for the blocks that a GPU launches it in.

    Besides tiles, a query keeps a stack in shared memory for each thread of the block that it was compiled for.
    """
    others = r"\b(?:bvh_query|mesh_query_(?:aabb|sphere)|builtin_block_dim|WP_TILE_BLOCK_DIM)"
    return needs_whole_blocks(code) or re.search(others, code) is not None


def cluster_dim(code: str) -> int:
    """Return the blocks per cluster. A GPU refuses a number of blocks that is not a multiple of it."""
    return max([1, *map(int, re.findall(r"WP_CLUSTER_DIMS\(\s*(\d+)", code))])


def needs_whole_blocks(code: str) -> bool:
    return _TILE.search(code) is not None
