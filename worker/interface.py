"""How a kernel's functions are called, read from its IR."""

import re
from dataclasses import dataclass

from warpmill.worker.protocol import Ir

_SIGNATURE = re.compile(r"(\w+_kernel_(?:forward|backward))\(\n(.*?)\)\n\{", re.DOTALL)
_FIELDS = re.compile(r"^struct wp_args_\w+ \{\n(.*?)^\};", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Interface:
    direction: str
    name: str
    param_types: tuple[str, ...]
    # For the CPU: the types in the struct of arguments, and which of the template's two instances Warp's own
    # launcher picks for contiguous arrays.
    field_types: tuple[str, ...]
    contiguous: bool

    @property
    def argument_types(self) -> tuple[str, ...]:
        """The launch bounds and the kernel's arguments, for either target."""
        return (self.param_types[0], *self.field_types) if self.field_types else self.param_types


def _types(declarations: list[str]) -> tuple[str, ...]:
    return tuple(declaration.strip().rpartition(" ")[0] for declaration in declarations)


def interfaces(ir: Ir) -> dict[str, Interface]:
    declared = _FIELDS.search(ir.prelude)
    fields = _types(declared[1].splitlines()) if declared else ()
    found = {}
    for direction, code in (("forward", ir.forward), ("backward", ir.backward)):
        if code and (match := _SIGNATURE.search(code)):
            params = _types(match[2].split(",\n"))
            found[direction] = Interface(direction, match[1], params, fields, "wp_contiguous_args" in code)
    return found


def has_grid_stride(code: str) -> bool:
    return re.search(r"for\s*\(\s*size_t\s+_idx", code) is not None


def needs_whole_blocks(code: str) -> bool:
    return "wp::tile_" in code
