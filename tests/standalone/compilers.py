"""The compilers that a user would give standalone code to, with none of our own headers or flags."""

import ctypes
import shutil
import subprocess
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import pytest

needs_gxx = pytest.mark.skipif(not shutil.which("g++"), reason="no g++ was found; on Debian: apt-get install g++")


def gxx(text, *flags):
    """Run g++ on a text. Return what it prints, which is nothing unless it has an error or a warning."""
    command = ["g++", "-std=c++17", "-Wall", "-fno-diagnostics-show-caret", *map(str, flags), "-x", "c++", "-"]
    done = subprocess.run(command, input=text, text=True, capture_output=True)
    return done.stderr + done.stdout


def library_of(text, path, *flags):
    assert gxx(text, "-shared", "-fPIC", "-o", path, *flags) == ""
    return ctypes.CDLL(str(path))


def nvrtc_builtins():
    """The file in which NVRTC keeps the header that every program gets."""
    return next(Path(distribution("nvidia-cuda-nvrtc").locate_file("nvidia/cu13/lib")).glob("libnvrtc-builtins.so.*"))


@cache
def _nvrtc():
    ctypes.CDLL(str(nvrtc_builtins()))
    return ctypes.CDLL(str(nvrtc_builtins().with_name("libnvrtc.so.13")))


def _nvrtc_output(program, what):
    size = ctypes.c_size_t()
    _nvrtc()[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
    text = ctypes.create_string_buffer(size.value + 1)
    _nvrtc()[f"nvrtcGet{what}"](program, text)
    return text.value.decode()


def nvrtc(text, arch=75):
    """Compile a text with NVRTC. Return its errors and warnings, and the PTX."""
    program, flags = ctypes.c_void_p(), [b"--Ofast-compile=max", f"--gpu-architecture=compute_{arch}".encode()]
    _nvrtc().nvrtcCreateProgram(ctypes.byref(program), text.encode(), b"text.cu", 0, None, None)
    try:
        _nvrtc().nvrtcCompileProgram(program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        return _nvrtc_output(program, "ProgramLog"), _nvrtc_output(program, "PTX")
    finally:
        _nvrtc().nvrtcDestroyProgram(ctypes.byref(program))
