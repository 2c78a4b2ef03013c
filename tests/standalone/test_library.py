"""The math library of standalone code: every function, forward and backward, against the reference."""

import ctypes
import re
from functools import cache

import numpy as np
import pytest

from tests.standalone.compilers import gxx, library_of, needs_gxx, nvrtc
from tests.standalone.library_calls import GROUPS, atomics_on, source_of
from tests.support.kernels import kernel_source
from tests.support.standalone import check_texts
from warpmill.checking.oracle import oracle_for
from warpmill.checking.standalone.judge import TextCheck
from warpmill.records.targets import CPU, CUDA
from warpmill.reference.builtins.registry import OVERLOADS
from warpmill.reference.language.module import Module
from warpmill.standalone.library import catalogue
from warpmill.standalone.reading.builtins import SPECIAL
from warpmill.standalone.reading.operators import SYMBOLS, UNARY
from warpmill.standalone.signature import read_signature
from warpmill.standalone.translate import translate

KERNELS = {name: source_of(calls) for name, calls in GROUPS.items()}
IN_OTHER_FLOATS = {
    f"{name} in {real}": source_of(GROUPS[name], real)
    for name, real in [
        *((name, "float64") for name in ("smooth scalars", "singular values")),
        *((name, "float16") for name in ("piecewise scalars", "piecewise vectors")),
    ]
}
ON_INTEGERS, ON_FLOATS = "add sub min max and or xor exch cas", "add sub min max exch cas"
ATOMICS = {
    **dict.fromkeys(("int32", "uint32", "int64", "uint64"), ON_INTEGERS),
    **dict.fromkeys(("float32", "float64"), ON_FLOATS),
    **dict.fromkeys(("bfloat16", "vec3", "mat22", "spatial_vector"), "add sub min max"),
    **dict.fromkeys(("float16", "vec3h", "transform"), "add sub"),
    "vec2l": "add sub min max and or xor",
}
WITHOUT_GRADIENTS = {
    "bits": source_of("int: wp.cast(wp.min(float(m), wp.inf), wp.int32)"),
    **{f"atomics on {type_}": atomics_on(type_, kinds) for type_, kinds in ATOMICS.items()},
}
# They are read with the statement or the call that they stand in.
SYNTAX = {"range", "reversed"}
WITHOUT_A_FORM = {"grad", "derivative"}


@cache
def code_of(source, target, backward):
    return translate(Module(source), target, backward=backward).code


@cache
def cases_of(source):
    oracle = oracle_for(source)
    assert not isinstance(oracle, str), oracle
    return oracle.stored


@pytest.mark.parametrize("target", [CPU, CUDA], ids=lambda target: target.name)
def test_every_function_gradient_and_atomic_agrees_with_the_reference(compiler, target):
    # The other floats are written alike for both targets.
    with_gradients = KERNELS | (IN_OTHER_FLOATS if target is CPU else {})
    sources = with_gradients | WITHOUT_GRADIENTS
    texts = [(text, cases_of(text), code_of(text, target, name in with_gradients)) for name, text in sources.items()]
    verdicts = dict(zip(sources, check_texts(compiler, target, texts), strict=True))
    assert verdicts == {name: TextCheck(forward=True, backward=name in with_gradients) for name in sources}


def builtins_outside_tiles_and_geometry():
    def is_plain(overload):
        return not re.search(r"\.(tiles|geometry)\.", overload.function.__module__)

    return {name for name, overloads in OVERLOADS.items() if any(map(is_plain, overloads))}


def test_no_builtin_lacks_a_form():
    known = {*catalogue.names(), *SPECIAL, *SYMBOLS, *UNARY, *SYNTAX}
    assert builtins_outside_tiles_and_geometry() - known == WITHOUT_A_FORM


def test_every_builtin_in_the_library_is_called_here():
    called = set(re.findall(r"wp\.(\w+)\(", "".join(GROUPS.values())))
    assert (builtins_outside_tiles_and_geometry() & set(catalogue.names())) - called - {*SYMBOLS, *UNARY} == set()


@needs_gxx
def test_gxx_finds_no_fault_and_no_unused_function():
    """As `static` functions, those that nothing calls get a warning. Each text has a namespace to itself."""
    codes = [
        code_of(source, CPU, True) for source in (*KERNELS.values(), IN_OTHER_FLOATS["piecewise vectors in float16"])
    ]
    texts = [text for code in codes for text in (code.prelude + code.forward, code.text)]
    plain = (text.replace("#include <math.h>", "").replace('extern "C" ', "") for text in texts)
    spaces = (
        f"namespace text{n} {{\nusing ::abs; using ::isnan; using ::isinf; using ::isfinite;\n{text}}}\n"
        for n, text in enumerate(plain)
    )
    whole = "#include <math.h>\n" + "".join(spaces).replace("inline ", "static ")
    assert gxx(whole, "-S", "-o", "/dev/null") == ""


def results_of(library, code, threads=64):
    """Run a cpu text, forward and backward, on arrays of random floats. Return what they then hold."""
    arrays = {}
    for name, text in (("probe", code.forward), ("probe_backward", code.backward)):
        params = [param.name for param in read_signature(text, name, code.text).parameters]
        for param in params[:-1]:
            numbers = np.random.RandomState(list(param.encode())).uniform(-1, 1, 16 * threads)
            arrays.setdefault(param, numbers.astype(np.float32))
        library[name](*(ctypes.c_void_p(arrays[param].ctypes.data) for param in params[:-1]), threads)
    return np.concatenate(list(arrays.values()))


@needs_gxx
def test_an_optimized_build_gives_the_same_results(tmp_path):
    code = code_of(KERNELS["singular values"], CPU, True)
    libraries = (
        library_of(code.text, tmp_path / f"{level}.so", level, "-ffp-contract=off") for level in ("-O0", "-O2")
    )
    plain, optimized = (results_of(library, code) for library in libraries)
    np.testing.assert_allclose(optimized, plain, rtol=1e-5, atol=1e-6)


def test_nvrtc_takes_infinities_and_nans_even_in_constants():
    source = kernel_source(
        "x: wp.array[wp.vec2], y: wp.array[wp.float64], z: wp.array[wp.float16]",
        "x[i] = wp.min(x[i], BOUNDS) * wp.where(i == 0, FAR, MISSING) + wp.vec2(-wp.inf, wp.nan)",
        "y[i] = wp.float64(FAR) + wp.float64(wp.inf)",
        "z[i] = wp.float16(FAR)",
        before="FAR = wp.constant(wp.inf)\nMISSING = wp.constant(wp.nan)\nBOUNDS = wp.constant(wp.vec2(wp.inf, 1.0))",
    )
    code = code_of(source, CUDA, True)
    assert "constexpr float FAR = INFINITY;" in code.text and "constexpr float MISSING = NAN;" in code.text
    log, ptx = nvrtc(code.text)
    assert log == ""
    assert "0f7F800000" in ptx and "0f7FC00000" in ptx


def test_gradients_in_float16_build():
    """The reference can seldom check these, since rounding swamps them."""
    code = code_of(source_of(GROUPS["quaternions"], "float16"), CUDA, True)
    assert code.backward
    assert nvrtc(code.text)[0] == ""
