"""The prelude's `half` and `bfloat16`, built by the real g++ and compared with NumPy's and ml_dtypes' conversions."""

import ctypes

import ml_dtypes
import numpy as np
import pytest

from tests.standalone.compilers import library_of, needs_gxx
from tests.support.kernels import kernel_source
from warpmill.records.targets import CPU
from warpmill.reference.language.module import Module
from warpmill.standalone.translate import translate

pytestmark = needs_gxx


@pytest.fixture(scope="module", params=[np.float16, ml_dtypes.bfloat16])
def dtype(request):
    return np.dtype(request.param)


@pytest.fixture(scope="module")
def convert(dtype, tmp_path_factory):
    """Return a function that converts floats to the narrow type, or numbers of the narrow type to floats."""
    params = f"narrow: wp.array[wp.{dtype}], wide: wp.array[float], widens: bool"
    body = ("if widens:", "    wide[i] = float(narrow[i])", "else:", f"    narrow[i] = wp.{dtype}(wide[i])")
    code = translate(Module(kernel_source(params, *body)), CPU, backward=False).code
    kernel = library_of(code.text, tmp_path_factory.mktemp("narrow") / "convert.so", "-O2").probe

    def converted(given):
        widens = given.dtype == dtype
        result = np.zeros(len(given), np.float32 if widens else dtype)
        arrays = (given, result) if widens else (result, given)
        kernel(*(ctypes.c_void_p(array.ctypes.data) for array in arrays), ctypes.c_bool(widens), len(given))
        return result

    return converted


def assert_same_bits(ours, expected):
    """NaNs may differ in their bits."""
    is_nan = np.isnan(expected.astype(np.float32))
    np.testing.assert_array_equal(np.isnan(ours.astype(np.float32)), is_nan)
    np.testing.assert_array_equal(*(each.view(f"u{each.itemsize}")[~is_nan] for each in (ours, expected)))


def every_value(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


def test_every_value_widens_exactly(dtype, convert):
    with np.errstate(invalid="ignore"):
        assert_same_bits(convert(every_value(dtype)), every_value(dtype).astype(np.float32))


def test_floats_round_to_nearest_and_ties_to_even(dtype, convert):
    with np.errstate(all="ignore"):
        values = every_value(dtype).astype(np.float32)
        finite = np.unique(values[np.isfinite(values)]).astype(np.float64)
        # With the step beyond the largest value, half of which rounds to infinity.
        beyond = 2 * finite[-1] - finite[-2]
        steps = np.concatenate([[-beyond], finite, [beyond]])
        ties = ((steps[1:] + steps[:-1]) / 2).astype(np.float32)
        beside = [np.nextafter(ties, np.float32(end)) for end in (-np.inf, np.inf)]
        others = np.random.RandomState(0).randint(2**32, size=100_000, dtype=np.uint32).view(np.float32)
        given = np.concatenate([values, ties, *beside, others])
        assert_same_bits(convert(given), given.astype(dtype))
