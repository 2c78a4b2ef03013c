import re
import subprocess
import sys

import pytest

from tests.support.kernels import checked, generated, kernel_source
from tests.support.warps import before
from warpmill.compiler.child.canonical import canonical_ir
from warpmill.records.results import Failure

# Unmodified Warp, at its defaults. It leaves each kernel's own file in a cache, and builds the stored columns again.
PLAIN_WARP = """
import importlib, pathlib, re, sys
import warp as wp
wp.config.kernel_cache_dir = "cache"
target = sys.argv[1]
for path in sorted(pathlib.Path().glob("kernel_*.py")):
    module = importlib.import_module(path.stem)
    if target == "cpu":
        wp.load_module(module, device="cpu")
    else:
        wp.compile_aot_module(module, arch=90, use_ptx=True)
    [made] = pathlib.Path("cache").glob(f"*/wp_{path.stem}_*/*.{'cpp' if target == 'cpu' else 'cu'}")
    text = made.read_text()
    path.with_suffix(".warp").write_text(text)
    header = text[: text.index("#define adj_int(")] + "#define adj_int(x, a, r) adj_cast_int(x, a, r)\\n"
    stored = path.with_suffix(".stored").read_text()
    again = pathlib.Path("again.cpp")
    if target == "cpu":
        # A template is only compiled where it is used.
        instance = "<false>" * ("template <bool wp_linear_contiguous>" in stored)
        uses = [f"auto keep_{name} = &{name}{instance};" for name in re.findall(r"\\w+_cpu_kernel_\\w+", stored)]
        again.write_text(header + stored + "".join(uses))
        quickly = dict(optimization_level=0, block_dim=1, use_precompiled_headers=True, pch_dir=".")
        wp._src.build.build_cpu("again.o", "again.cpp", **quickly)
    else:
        again.write_text(header + "namespace start {}\\n" + stored)
        wp._src.build.build_cuda("again.cpp", 90, "again.ptx", pch_dir=None)
"""
LAUNCHER = 'extern "C" {' if before("1.19") else "template <bool wp_linear_contiguous>\nstatic WP_FORCEINLINE"
# Helpers, structs, tiles, random numbers and a kernel without a backward pass are among them.
TYPES = ("vector", "matrix", "struct", "helper", "dynamic_loop", "integer", "random", "tile", "mesh", "static")


def tokens(code):
    """Apart from the product's own way of doing it."""
    code = re.sub(r"//.*|^#line.*", "", code, flags=re.MULTILINE)
    return re.findall(r"\w+|\S", re.sub(r"_[0-9a-f]{8}(?=\b|_)", "", code))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_stored_ir_is_unmodified_warps_and_compiles_from_its_columns(compiler, tmp_path, target):
    kernels = generated(len(TYPES), size="medium", types=TYPES)
    assert any("@wp.struct" in kernel.source for kernel in kernels)
    if before("1.20"):
        # An older Warp makes code of some of them that does not compile.
        compiled = checked(compiler, kernels, "cpu", "compile")
        kernels = [kernel for kernel, row in zip(kernels, compiled, strict=True) if not isinstance(row, Failure)]
        assert len(kernels) >= len(TYPES) - 2
    samples = checked(compiler, kernels, target, "none")
    assert any(sample.ir_backward is None for sample in samples)
    for n, (kernel, sample) in enumerate(zip(kernels, samples, strict=True)):
        (tmp_path / f"kernel_{n}.py").write_text(kernel.source)
        (tmp_path / f"kernel_{n}.stored").write_text(sample.ir_prelude + sample.ir_forward + (sample.ir_backward or ""))
    done = subprocess.run([sys.executable, "-c", PLAIN_WARP, target], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for n in range(len(kernels)):
        whole = (tmp_path / f"kernel_{n}.warp").read_text().partition("adj_cast_int(x, adj_x, adj_ret)")[2]
        # What follows a CPU kernel is Warp's launcher. No two of these kernels share a helper's name.
        kernel_only = whole.partition(LAUNCHER)[0]
        stored = (tmp_path / f"kernel_{n}.stored").read_text()
        assert tokens(stored) == tokens(kernel_only)
        assert not re.search(r"//|#line|\.py\b|_[0-9a-f]{8}\b", stored)


def test_the_ir_does_not_depend_on_the_batch_or_on_what_came_before(compiler):
    kernels = generated(20, first=100)
    together = checked(compiler, kernels, check="none")
    compiler.stop()
    assert [checked(compiler, [kernel], check="none")[0] for kernel in reversed(kernels)] == together[::-1]


def test_kernels_with_the_same_names_keep_their_own_helpers_and_structs(compiler):
    def variant(field, factor):
        struct = f"@wp.struct\nclass P:\n    {field}: float\n"
        helper = f"@wp.func\ndef h(p: P):\n    return p.{field} * {factor}"
        return kernel_source("p: P, x: wp.array[float]", "x[i] = h(p) * x[i]", before=f"{struct}\n{helper}")

    for target in ("cpu", "cuda"):
        first, second = checked(compiler, [variant("a", 2.0), variant("b", 3.0)], target)
        assert (first.backward_check, second.backward_check) == ("passed", "passed")
        assert "h_0(" in second.ir_forward
        assert "= 3.0;" in second.ir_prelude
        assert "= 2.0;" not in second.ir_prelude


def test_a_helper_whose_name_ends_anothers_adjoint_is_numbered_from_zero(compiler):
    helpers = "\n".join(f"@wp.func\ndef {name}(a: float):\n    return a * a" for name in ("_square", "square"))
    sources = [kernel_source("x: wp.array[float]", f"x[i] = square(_square(x[{n}]))", before=helpers) for n in "01"]
    for sample in checked(compiler, sources, check="none"):
        names = set(re.findall(r"\w*square_\d+", sample.ir_prelude + sample.ir_backward))
        assert names == {"square_0", "_square_0", "adj_square_0", "adj__square_0"}


def test_a_string_that_looks_like_a_comment_is_kept(compiler):
    (sample,) = checked(
        compiler,
        [kernel_source("x: wp.array[float]", 'wp.printf("http://a /* b */ %f", x[i])  # secret')],
        check="compile",
    )
    assert '"http://a /* b */ %f"' in sample.ir_forward
    assert "secret" not in sample.ir_forward


@pytest.mark.fast
def test_a_file_without_a_kernel_is_an_error():
    with pytest.raises(ValueError, match="no kernel"):
        canonical_ir("")
