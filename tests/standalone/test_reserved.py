"""The names that g++ and NVRTC take for themselves, asked of the real compilers."""

import keyword
import re

import pytest

from tests.standalone.compilers import gxx, needs_gxx, nvrtc, nvrtc_builtins
from warpmill.compiler.child.builtin_names import CUDA_FUNCTIONS
from warpmill.records.targets import CPU, CUDA
from warpmill.reference.language.module import Module
from warpmill.standalone.translate import translate
from warpmill.standalone.writing.reserved import is_reserved, is_reserved_globally

pytestmark = needs_gxx

# Every kind of thing that an author names, with a keyword, a macro, a function of C and a name of the library.
CLASHING = """
import warp as wp

M_PI = wp.constant(3.0)
gamma = wp.constant(wp.vec3(1.0, 2.0, 3.0))
MAJOR_VERSION = 2


@wp.struct
class timeval:
    new: float
    linux: wp.vec3
    vec3: wp.vec3


@wp.struct
class float3:
    NAN: timeval


@wp.func
def y1(this: float, dot: wp.vec3):
    return this * wp.dot(dot, gamma)


@wp.func
def ballot(sqrtf: float):
    return wp.sqrt(sqrtf)


@wp.kernel
def select(double: wp.array[float], threadIdx: float3, INFINITY: float, atomicAdd: wp.array[float]):
    int4 = wp.tid()
    errno = y1(double[int4] * threadIdx.NAN.new, threadIdx.NAN.linux + threadIdx.NAN.vec3)
    wp.atomic_add(atomicAdd, MAJOR_VERSION, ballot(errno) * M_PI + INFINITY)
"""


@pytest.fixture(scope="module")
def names():
    """Every identifier in the compilers' headers. CUDA often has `name` where its own code has `__nv_name`."""
    built_in = b" ".join(re.findall(rb"[ -~\n\t]{200,}", nvrtc_builtins().read_bytes())).decode()
    words = re.findall(r"\b(?:__nv_|__)?([A-Za-z]\w*)", built_in + gxx("#include <math.h>", "-E", "-P", "-dD"))
    found = {word for word in words if not keyword.iskeyword(word) and not word.endswith("_")} | CUDA_FUNCTIONS
    assert {"M_PI", "lgamma", "timeval", "float3", "cudaSuccess"} <= found
    return sorted(found)


def uses_of(names, qualifier):
    """Declare each name as the translator would spell it: as a member, and then as a global type and variable."""
    members = "".join(f"int {name + '_' * is_reserved(name)};\n" for name in names)
    spelled = (name + "_" * is_reserved_globally(name) for name in names)
    # A macro with arguments is expanded only before a parenthesis.
    return f"struct Members_ {{\n{members}}};\n" + "".join(
        f"struct {name} {{ {qualifier} {name}(); }}; {qualifier} int {name};\n" for name in spelled
    )


def test_every_name_that_math_h_declares_can_be_used(names):
    assert gxx("#include <math.h>\n" + uses_of(names, ""), "-fsyntax-only") == ""


def test_every_name_that_nvrtc_declares_can_be_used(names):
    log, ptx = nvrtc(uses_of(names, "__device__"))
    assert ptx and "error" not in log, log


def test_ordinary_names_are_left_alone():
    ordinary = ["delta_t", "normal", "step", "scale", "dt", "x1", "texture", "surface", "distance", "add", "MAX_DEPTH"]
    assert [name for name in ordinary if is_reserved_globally(name)] == []
    assert [name for name in ("gamma", "index", "time", "norm", "y0") if is_reserved(name)] == []


def test_a_kernel_whose_names_all_clash_builds():
    on_cpu, on_cuda = (translate(Module(CLASHING), target, backward=True).code for target in (CPU, CUDA))
    assert on_cpu.backward and on_cuda.backward
    assert gxx(on_cpu.text, "-fsyntax-only") == ""
    assert nvrtc(on_cuda.text)[0] == ""
