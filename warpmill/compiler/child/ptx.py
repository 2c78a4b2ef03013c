"""Compiles one kernel's IR to PTX with Warp's NVRTC, and finds how many registers its forward function takes."""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from warpmill.compiler.child.units import Unit
from warpmill.compiler.child.warp_private.binaries import DEFAULT_CUDA_LEVEL, compile_cuda, module_header
from warpmill.compiler.ir import block_dim, interfaces
from warpmill.compiler.protocol import Generated
from warpmill.compiler.ptx import MakePtx
from warpmill.records.results import Ptx
from warpmill.records.targets import CUDA

# A CUBIN's section `.nv.info` is a list of attributes. Each starts with its format, its kind and a 16-bit value.
_ATTRIBUTE = struct.Struct("<BBH")
# In this format, the value is the length of the data that follows.
_WITH_DATA = 4
# The data of this kind is a function's place among the symbols, and its count of registers.
_REGISTER_COUNT = 0x2F


def answer(request: MakePtx, kernels: Sequence[Generated], folder: Path) -> Iterator[Ptx]:
    for kernel in kernels:
        yield _ptx_of(kernel, request.arch, folder)


def _ptx_of(kernel: Generated, arch: int, folder: Path) -> Ptx:
    code, size = kernel.ir.text, block_dim(kernel.ir.text)
    unit = Unit(body=module_header(CUDA, size) + code, block_dim=size, has_bfloat16="bfloat16" in code)
    source, ptx, cubin = (folder / f"kernel.{suffix}" for suffix in ("cu", "ptx", "cubin"))
    source.write_text(unit.head + unit.body, encoding="utf-8")
    precompile = unit.has_usual_head and not any(kernel.links)
    # Registers are allocated only on the way to machine code, and Warp's compiler gives one output at a time.
    for output in (ptx, cubin):
        compile_cuda(source, output, arch, DEFAULT_CUDA_LEVEL, kernel.links, precompile)
    registers = register_counts(cubin)[interfaces(kernel.ir)["forward"].name]
    return Ptx(text=ptx.read_text(encoding="utf-8").rstrip("\0"), registers=registers)


def register_counts(cubin: Path) -> dict[str, int]:
    """Read how many registers a thread needs for each function of a CUBIN."""
    with cubin.open("rb") as file:
        elf = ELFFile(file)
        symbols, attributes = elf.get_section_by_name(".symtab"), elf.get_section_by_name(".nv.info")
        assert isinstance(symbols, SymbolTableSection) and attributes is not None
        names, data = [symbol.name for symbol in symbols.iter_symbols()], attributes.data()
    counts, position = {}, 0
    while position < len(data):
        format_, kind, value = _ATTRIBUTE.unpack_from(data, position)
        position += _ATTRIBUTE.size
        if kind == _REGISTER_COUNT:
            symbol, count = struct.unpack_from("<II", data, position)
            counts[names[symbol]] = count
        if format_ == _WITH_DATA:
            position += value
    return counts
