"""Compiling a translation unit."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from warpmill.compiler.child import nvidia_nvrtc, zig_clang
from warpmill.compiler.child.units import Unit
from warpmill.compiler.child.warp_private.binaries import compile_cpp, compile_cuda
from warpmill.compiler.protocol import Build, Links
from warpmill.records.targets import Compiler

_CHEAP_FLAGS = "-fpch-instantiate-templates -disable-llvm-verifier -discard-value-names -w"
_WARP_FLAGS, _WARP_CPU_LEVEL = "-march=native -w", 2
# Level 2 is NVRTC's --Ofast-compile=min: optimized, but for a few costly phases.
_WARP_CUDA_LEVEL, _GPU_LEVEL = 3, 2
# With a precompiled header NVRTC keeps its heap in a file, which costs a longer unit more than the header saves.
_SHORT_UNIT = 400_000
# ThreadSanitizer's hooks without its runtime. Left alone, it would not report the load of a `+=`.
_TRACING_FLAGS = (
    "-fsanitize=thread -mllvm -tsan-instrument-read-before-write"
    " -mllvm -tsan-instrument-func-entry-exit=0 -mllvm -tsan-instrument-atomics=0 -fno-threadsafe-statics"
)
# On the host Warp's atomics are plain code, which would look like a race. So would the constructors of
# variables in shared memory, which a GPU does not run.
_UNTRACED = "fun:_ZN2wp*atomic_*\nfun:_ZN*C[12]Ev\n"
# A debug build would add assertions, and so compile other code than a release build does.
_WITHOUT_ASSERTIONS = "#undef _DEBUG\n#define NDEBUG\n"


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    folder: Path
    # Holds Clang's precompiled headers, which take seconds to make and outlive this process.
    header_dir: Path
    # For the sandbox, in which no program can be started.
    in_process: bool = False

    def compile(self, unit: Unit, build: Build, links: Links = ((), ())) -> Path:
        """Diagnostics go to stderr, which the parent reads."""
        binary = self.folder / f"module{build.backend.suffix}"
        match build.backend.compiler if self.in_process else build.compiler:
            case Compiler.ZIG_CLANG:
                self._zig_clang(unit, binary)
            case Compiler.CLANG:
                self._clang(unit, binary, build.optimize)
            case Compiler.NVIDIA_NVRTC:
                nvidia_nvrtc.compile_ptx(unit.head + unit.body, binary, build.arch)
            case Compiler.NVRTC:
                self._nvrtc(unit, binary, build, links)
        return binary

    def _nvrtc(self, unit: Unit, binary: Path, build: Build, links: Links) -> None:
        # PTX is only made to show that it can be.
        level = _WARP_CUDA_LEVEL if build.optimize or any(links) else _GPU_LEVEL if build.backend.on_gpu else None
        source = self._write(("" if level else _WITHOUT_ASSERTIONS) + unit.head + unit.body, "cu")
        # NVRTC keeps one header, which a rare unit should not replace.
        precompile = unit.has_usual_head and not any(links) and len(unit.body) < _SHORT_UNIT
        compile_cuda(source, binary, build.arch, level, links, precompile)

    def _zig_clang(self, unit: Unit, binary: Path) -> None:
        flags = f"{_CHEAP_FLAGS} -disable-llvm-passes"
        if unit.has_usual_head:
            header = self._header(unit, Compiler.ZIG_CLANG)
            if not header.with_suffix(".pch").exists():
                zig_clang.precompile(header, flags)
            flags += f" -include-pch {header.with_suffix('.pch')}"
        zig_clang.compile_cpp(self._source(unit), binary, flags)

    def _clang(self, unit: Unit, binary: Path, optimize: bool) -> None:
        flags, level = (_WARP_FLAGS, _WARP_CPU_LEVEL) if optimize else (_CHEAP_FLAGS, 0)
        if unit.traced:
            flags += f" {_TRACING_FLAGS} -fsanitize-ignorelist={_keep(self.header_dir / 'untraced', _UNTRACED)}"
        elif not optimize:
            flags += " -disable-llvm-passes"
        if unit.has_usual_head:
            flags += f" -include-pch {self._precompiled(unit, flags, level)}"
        compile_cpp(self._source(unit), binary, flags, level, unit.block_dim, None)

    def _precompiled(self, unit: Unit, flags: str, level: int) -> Path:
        """Named by hand afterwards, since Warp would delete its header and compile again after every error."""
        folder = (head := self._header(unit, flags)).parent
        if not any(folder.glob("*.pch")):
            flags += f" -include {head}"
            empty = self._write("", "empty.cpp")
            compile_cpp(empty, empty.with_suffix(".o"), flags, level, unit.block_dim, folder)
        for header in folder.glob("*.pch"):
            return header
        raise OSError(f"the precompiled header could not be written to {folder}")

    def _header(self, unit: Unit, key: str) -> Path:
        folder = self.header_dir / hashlib.sha256((key + unit.head).encode()).hexdigest()[:16]
        folder.mkdir(exist_ok=True)
        return _keep(folder / "head.h", unit.head)

    def _source(self, unit: Unit) -> Path:
        return self._write(unit.body if unit.has_usual_head else unit.head + unit.body, "cpp")

    def _write(self, code: str, suffix: str) -> Path:
        path = self.folder / f"module.{suffix}"
        path.write_text(code, encoding="utf-8")
        return path


def _keep(path: Path, text: str) -> Path:
    """Written once, since Clang refuses a precompiled header whose sources are newer."""
    if not path.exists():
        path.write_text(text, encoding="utf-8")
    return path
