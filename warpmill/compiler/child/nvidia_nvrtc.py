"""The NVRTC in NVIDIA's wheel. Warp's own makes unoptimized PTX only with debug information, a third slower."""

import ctypes
import sys
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from warpmill.compiler.child.warp_private.binaries import HEADER_FOLDER

_FOLDER = "nvidia/cu13/lib"
# What Warp gives its own, but for the last. That one can spoil a process's later builds, so nothing made here is run.
_FLAGS = (
    "--std=c++17 -DNDEBUG -DWP_ENABLE_MATHDX=1 --fmad=true --device-as-default-execution-space"
    " --extra-device-vectorization --restrict --diag-suppress=177,550 --Ofast-compile=max"
)
_OUT_OF_MEMORY = 1


@cache
def _nvrtc() -> ctypes.CDLL:
    folder = Path(str(distribution("nvidia-cuda-nvrtc").locate_file(_FOLDER)))
    # Version 13.0 does not look beside itself for this.
    ctypes.CDLL(str(next(folder.glob("libnvrtc-builtins.so.*"))))
    return ctypes.CDLL(str(folder / "libnvrtc.so.13"))


def _read(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _nvrtc()[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value)
    _nvrtc()[f"nvrtcGet{what}"](program, text)
    return text.value


def compile_ptx(code: str, output: Path, arch: int) -> None:
    flags = [flag.encode() for flag in (f"--gpu-architecture=compute_{arch}", f"-I{HEADER_FOLDER}", *_FLAGS.split())]
    program = ctypes.c_void_p()
    _nvrtc().nvrtcCreateProgram(ctypes.byref(program), code.encode(), b"module.cu", 0, None, None)
    try:
        status = _nvrtc().nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        if status == _OUT_OF_MEMORY:
            raise MemoryError("NVRTC ran out of memory")
        if status:
            print(_read(program, "ProgramLog").decode(errors="replace"), file=sys.stderr, flush=True)
            raise RuntimeError("NVRTC refused it")
        output.write_bytes(_read(program, "PTX"))
    finally:
        _nvrtc().nvrtcDestroyProgram(ctypes.byref(program))
