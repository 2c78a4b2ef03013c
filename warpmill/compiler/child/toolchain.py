"""Compiles a translation unit with one of four compilers.

Unoptimized builds use the Clang in Zig's wheel and the NVRTC in NVIDIA's where they can. Warp's own Clang is built for
size and takes twice as long. Its NVRTC makes unoptimized PTX only with debug information, a third slower.
"""

import ctypes
import hashlib
import signal
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution, distributions
from pathlib import Path

from warpmill.compiler.child.units import Unit
from warpmill.compiler.child.warp_private.binaries import (
    DEFAULT_CUDA_LEVEL,
    HEADER_FOLDER,
    compile_cpp,
    compile_cuda,
    in_place_of_warps_header,
)
from warpmill.compiler.protocol import Build, Links
from warpmill.records.targets import Compiler

# The flags that Warp gives its own Clang, but with the small code model, under which calls are cheaper to emit.
# GlobalISel would be a little faster, but is experimental on x86-64, so it could fail sound kernels.
_ZIG_FLAGS = (
    "-cc1 -triple x86_64-unknown-linux-gnu -target-feature +f16c -mrelocation-model pic -pic-level 2"
    " -std=c++17 -DNDEBUG -O0 -disable-free"
)
_ZIG_FLAGS_FOR_WARP = ("-fms-extensions", "-fdeclspec", "-I", HEADER_FOLDER)
# Warp's flags for NVRTC, and --Ofast-compile. That can spoil a process's later builds, so this PTX is never run.
_NVRTC_FLAGS = (
    "--std=c++17 -DNDEBUG --fmad=true --extra-device-vectorization --restrict --diag-suppress=177,550"
    " --Ofast-compile=max"
)
# Standalone code must do without these, and so say `__device__` itself.
_NVRTC_FLAGS_FOR_WARP = (f"-I{HEADER_FOLDER}", "-DWP_ENABLE_MATHDX=1", "--device-as-default-execution-space")
# Leaves out textures and the runtime's API, which are a third of the time for a short text.
_NVRTC_FLAGS_WITHOUT_WARP = ("--minimal",)
_NVRTC_OUT_OF_MEMORY = 1
_CHEAP_FLAGS = "-fpch-instantiate-templates -disable-llvm-verifier -discard-value-names -w"
_WARP_FLAGS, _WARP_CPU_LEVEL = "-march=native -w", 2
# Level 2 is NVRTC's --Ofast-compile=min: optimized, but for a few costly phases.
_GPU_LEVEL = 2
# With a precompiled header NVRTC keeps its heap in a file, which costs a longer unit more than the header saves.
_SHORT_UNIT = 400_000
# Use ThreadSanitizer's hooks without its runtime. By default it would not report the load in a `+=`.
_TRACING_FLAGS = (
    "-fsanitize=thread -mllvm -tsan-instrument-read-before-write"
    " -mllvm -tsan-instrument-func-entry-exit=0 -mllvm -tsan-instrument-atomics=0 -fno-threadsafe-statics"
)
# On the host Warp's atomics are plain code, which would look like a race. So would the constructors of
# variables in shared memory, which a GPU does not run.
_UNTRACED = "fun:_ZN2wp*atomic_*\nfun:_ZN*C[12]Ev\n"
# A debug build would add assertions, and so compile other code than a release build does.
_WITHOUT_ASSERTIONS = "#undef _DEBUG\n#define NDEBUG\n"


@cache
def zig_programs() -> list[Path]:
    """Return a list with Zig's program, which is empty on an architecture for which Zig is not installed."""
    return [Path(str(found.locate_file("ziglang/zig"))) for found in distributions(name="ziglang")][:1]


def _run_zig_clang(flags: str, *arguments: str | Path) -> None:
    (program,) = zig_programs()
    status = subprocess.run([program, *_ZIG_FLAGS.split(), *flags.split(), *arguments]).returncode
    if status == -signal.SIGKILL:
        raise OSError("Clang was killed by SIGKILL")
    if status:
        raise RuntimeError(f"Clang crashed with {signal.Signals(-status).name}" if status < 0 else "Clang refused it")


@cache
def _nvrtc() -> ctypes.CDLL:
    folder = Path(str(distribution("nvidia-cuda-nvrtc").locate_file("nvidia/cu13/lib")))
    # Load this library first, because NVRTC 13.0 does not look for it in its own folder.
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.*"))))
    return ctypes.CDLL(str(folder / "libnvrtc.so.13"))


def _nvrtc_output(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _nvrtc()[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    _nvrtc()[f"nvrtcGet{what}"](program, text)
    return text.value


def _run_nvidia_nvrtc(unit: Unit, output: Path, arch: int) -> None:
    words = [
        f"--gpu-architecture=compute_{arch}",
        *_NVRTC_FLAGS.split(),
        *(_NVRTC_FLAGS_FOR_WARP if unit.uses_warp else _NVRTC_FLAGS_WITHOUT_WARP),
    ]
    flags = [word.encode() for word in words]
    program, code = ctypes.c_void_p(), unit.head + unit.body
    _nvrtc().nvrtcCreateProgram(ctypes.byref(program), code.encode(), b"module.cu", 0, None, None)
    try:
        status = _nvrtc().nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        if status == _NVRTC_OUT_OF_MEMORY:
            raise MemoryError("NVRTC ran out of memory")
        if status:
            print(_nvrtc_output(program, "ProgramLog").decode(errors="replace"), file=sys.stderr, flush=True)
            raise RuntimeError("NVRTC refused it")
        output.write_bytes(_nvrtc_output(program, "PTX"))
    finally:
        _nvrtc().nvrtcDestroyProgram(ctypes.byref(program))


@dataclass(frozen=True, kw_only=True)
class Toolchain:
    folder: Path
    # Holds Clang's precompiled headers, which take seconds to make and outlive this process.
    header_dir: Path
    # Whether this process's sandbox can start no program, and so not Zig's. IR then gets only Warp's own compilers.
    in_process: bool = False

    def compile(self, unit: Unit, build: Build, links: Links = ((), ())) -> Path:
        """Compile the unit and return the binary's path. Diagnostics go to stderr, which the parent reads."""
        binary = self.folder / f"module{build.backend.suffix}"
        extra = " -ftrivial-auto-var-init=zero" * build.zero_variables
        only_own = self.in_process and (unit.uses_warp or build.compiler is Compiler.ZIG_CLANG)
        compiler = build.backend.compiler if only_own else build.compiler
        if not unit.uses_warp:
            # A variable that is never set holds NaN or a huge number, and so shows in the results.
            extra = " -ftrivial-auto-var-init=pattern"
            extra += f' -DWARPMILL_INITIALIZERS="{".ctors" if compiler is Compiler.CLANG else ".init_array"}"'
        match compiler:
            case Compiler.ZIG_CLANG:
                self._zig_clang(unit, binary, extra)
            case Compiler.CLANG:
                self._clang(unit, binary, build.optimize, extra)
            case Compiler.NVIDIA_NVRTC:
                _run_nvidia_nvrtc(unit, binary, build.arch)
            case Compiler.NVRTC:
                self._nvrtc(unit, binary, build, links)
        return binary

    def _nvrtc(self, unit: Unit, binary: Path, build: Build, links: Links) -> None:
        # PTX is never run, so it needs no optimization: it only shows that the code compiles.
        level = DEFAULT_CUDA_LEVEL if build.optimize or any(links) else _GPU_LEVEL if build.backend.on_gpu else None
        source = self._write(("" if level else _WITHOUT_ASSERTIONS) + unit.head + unit.body, "cu")
        # NVRTC keeps only one precompiled header, which a rare unit should not replace.
        precompile = unit.has_usual_head and not any(links) and len(unit.body) < _SHORT_UNIT
        compile_cuda(source, binary, build.arch, level, links, precompile)

    def _zig_clang(self, unit: Unit, binary: Path, extra: str) -> None:
        flags, for_warp = f"{_CHEAP_FLAGS} {self._passes(unit)}", _ZIG_FLAGS_FOR_WARP * unit.uses_warp
        if unit.has_usual_head:
            header = self._header(unit, Compiler.ZIG_CLANG)
            if not header.with_suffix(".pch").exists():
                output = ("-emit-pch", "-o", header.with_suffix(".pch"))
                _run_zig_clang(flags, *for_warp, *output, "-x", "c++-header", header)
            flags += f" -include-pch {header.with_suffix('.pch')}"
        _run_zig_clang(flags + extra, *for_warp, "-emit-obj", "-o", binary, self._source(unit, unit.has_usual_head))

    def _passes(self, unit: Unit) -> str:
        """Return the flags that leave an unoptimized build only the passes that it needs."""
        if not unit.traced:
            return "-disable-llvm-passes"
        return f"{_TRACING_FLAGS} -fsanitize-ignorelist={_write_once(self.header_dir / 'untraced', _UNTRACED)}"

    def _clang(self, unit: Unit, binary: Path, optimize: bool, extra: str) -> None:
        flags, level = (_WARP_FLAGS, _WARP_CPU_LEVEL) if optimize else (_CHEAP_FLAGS, 0)
        if unit.traced or not optimize:
            flags += f" {self._passes(unit)}"
        # A sandbox compiles one short text at a time, for which the head is half of the work.
        is_precompiled = unit.has_usual_head or (self.in_process and not unit.uses_warp)
        if is_precompiled:
            flags += f" -include-pch {self._precompiled(unit, flags, level)}"
        compile_cpp(self._source(unit, is_precompiled), binary, flags + extra, level, unit.block_dim, None)

    def _precompiled(self, unit: Unit, flags: str, level: int) -> Path:
        """Have Warp precompile the head once. We include it ourselves, as Warp would delete it after every error."""
        folder = (head := self._header(unit, flags)).parent
        if not any(folder.glob("*.pch")):
            flags += f" -include {head}" if unit.uses_warp else in_place_of_warps_header(head)
            empty = self._write("", "empty.cpp")
            compile_cpp(empty, empty.with_suffix(".o"), flags, level, unit.block_dim, folder)
        for header in folder.glob("*.pch"):
            return header
        raise OSError(f"the precompiled header could not be written to {folder}")

    def _header(self, unit: Unit, key: str) -> Path:
        folder = self.header_dir / hashlib.sha256((key + unit.head).encode()).hexdigest()[:16]
        folder.mkdir(exist_ok=True)
        return _write_once(folder / "head.h", unit.head)

    def _source(self, unit: Unit, is_precompiled: bool) -> Path:
        return self._write(unit.body if is_precompiled else unit.head + unit.body, "cpp")

    def _write(self, code: str, suffix: str) -> Path:
        path = self.folder / f"module.{suffix}"
        path.write_text(code, encoding="utf-8")
        return path


def _write_once(path: Path, text: str) -> Path:
    """Write the file unless it exists, since Clang refuses a precompiled header whose sources are newer."""
    if not path.exists():
        path.write_text(text, encoding="utf-8")
    return path
