"""The translator's texts give the reference's results, forward and backward, and read as a person's would."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.standalone.kernels import SOURCES, translated
from tests.support.kernels import generated, kernel_source
from tests.support.standalone import check_texts
from tests.support.standalone_mutants import KINDS, mutants
from warpmill.checking.oracle import oracle_for
from warpmill.records.targets import CPU, CUDA
from warpmill.reference.language.module import Module
from warpmill.standalone.errors import UntranslatableError
from warpmill.standalone.passes.integers import Wrapping
from warpmill.standalone.translate import PLAIN, Caution, translate, translate_both

FLOATS = "x: wp.array[float], y: wp.array[float]"
PULL = '''import warp as wp

STIFFNESS = wp.constant(0.5)  # In N/m.


@wp.kernel
def pull(x: wp.array2d[wp.vec3], centre: wp.vec3, k: float, energy: wp.array2d[float]):
    """The energy of a spring to the centre."""
    world, i = wp.tid()

    # Hooke's law.
    offset = x[world, i] - centre
    energy[world, i] = STIFFNESS * k * wp.dot(offset, offset)
'''
PULL_FORWARD = """\
// In N/m.
constexpr float STIFFNESS = 0.5f;

// The energy of a spring to the centre.
extern "C" __global__ void pull(const vec3* x, int x_shape1, vec3 centre, float k, float* energy, int energy_shape1,
                                int dim0, int dim1) {
    int tid = blockIdx.x * blockDim.x + threadIdx.x;
    if (tid >= dim0 * dim1) return;
    int world = tid / dim1;
    int i = tid % dim1;

    // Hooke's law.
    vec3 offset = x[world * x_shape1 + i] - centre;
    energy[world * energy_shape1 + i] = STIFFNESS * k * dot(offset, offset);
}
"""
PULL_GRADIENT = """\
    vec3 offset = x[world * x_shape1 + i] - centre;

    float d_energy = energy_grad[world * energy_shape1 + i];
    energy_grad[world * energy_shape1 + i] = 0.0f;
    x_grad[world * x_shape1 + i] += 2.0f * STIFFNESS * k * d_energy * offset;
}
"""


def body_of(text):
    """The statements of a text's last function, without its signature and its guard."""
    return [line.strip() for line in text.rpartition(" return;\n\n")[2].splitlines()[:-1]]


def test_every_case_passes_on_both_targets_and_seeded_faults_are_caught(compiler):
    cases = {name: oracle_for(source).stored for name, source in SOURCES.items()}
    for target in (CUDA, CPU):
        rows = {
            name: (source, cases[name], translated(name, target.name, not name.startswith("forward_")).code)
            for name, source in SOURCES.items()
        }
        verdicts = dict(zip(rows, check_texts(compiler, target, list(rows.values())), strict=True))
        found = {name: (each.forward, each.backward, each.failure) for name, each in verdicts.items()}
        assert found == {name: (True, not name.startswith("forward_"), None) for name in rows}
    seeded = list(
        mutants(compiler, CPU, [rows[name] for name in ("partial_exits", "structs", "guard_at_zero", "views")])
    )
    assert {mutant.kind for mutant in seeded} == set(KINDS)
    assert [mutant.line for mutant in seeded if not mutant.caught] == []


def test_the_cpu_text_builds_with_plain_gcc_and_no_warning(tmp_path):
    texts = (translated(name, "cpu").code.text.replace("#include <math.h>", "") for name in SOURCES)
    unit = "#include <math.h>\n" + "".join(f"namespace n{n} {{\n{text}}}\n" for n, text in enumerate(texts))
    (tmp_path / "all.cpp").write_text(unit)
    built = subprocess.run(
        ["g++", "-std=c++17", "-Wall", "-fsyntax-only", tmp_path / "all.cpp"], capture_output=True, text=True
    )
    assert (built.returncode, built.stderr) == (0, "")


@pytest.mark.fast
def test_a_kernel_and_its_gradient_read_as_if_written_by_hand():
    code = translated(PULL).code
    assert code.forward == PULL_FORWARD
    assert code.backward.endswith(PULL_GRADIENT)
    assert re.findall(r"struct \w+|operator\W|\bdot\b", code.prelude) == ["struct vec3", "operator-", "dot"]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("python", "c"),
    [
        (
            "y[i] = (x[i] + 1.0) * (x[i] * 2.0) - (x[i] - 1e-6)",
            "y[i] = (x[i] + 1.0f) * (x[i] * 2.0f) - (x[i] - 1e-6f);",
        ),
        ("y[i] = wp.min(wp.sqrt(x[i]), float(i // 2))", "y[i] = fminf(sqrtf(x[i]), (float)(i / 2));"),
        ("y[i] = float((i - 3) // 2)", "y[i] = (float)floordiv(i - 3, 2);"),
        ("y[i] += x[-1]", "atomicAdd(&y[i], x[x_shape0 - 1]);"),
        ("y[i] = x[i - 1]", "y[i] = x[wrap(i - 1, x_shape0)];"),
        ("y[i] = x[i - 1] if i > 0 else 0.0", "y[i] = i > 0 ? x[i - 1] : 0.0f;"),
        ("y[i] = x[(i - 1 + x.shape[0]) % x.shape[0]]", "y[i] = x[(i - 1 + x_shape0) % x_shape0];"),
        ("y[i] = x[x.shape[0] - 1 - i]", "y[i] = x[x_shape0 - 1 - i];"),
    ],
)
def test_an_expression_has_the_usual_spelling(python, c):
    assert body_of(translated(kernel_source(FLOATS, python)).code.forward) == [c]


@pytest.mark.fast
def test_caution_wraps_the_callers_indices_and_guards_infinite_slopes():
    module = Module(kernel_source(f"index: wp.array[int], {FLOATS}", "a = wp.sqrt(x[index[i]])", "y[i] = a * a * a"))
    plain, cautious = (
        translate(module, CUDA, backward=True, caution=each).code for each in (PLAIN, Caution(Wrapping.UNPROVED, True))
    )
    assert "wrap" not in plain.text and "!= 0.0f" not in plain.text
    assert "x[wrap(index[i], x_shape0)]" in cautious.forward and "if (d_a != 0.0f && a > 0.0f)" in cautious.backward


@pytest.mark.fast
@pytest.mark.parametrize(
    ("value", "is_shared"),
    [
        ("x[i]", False),
        ("x[2 * i] * x[2 * i + 1]", False),
        ("m[i, index[i]] * m[i][0]", False),
        ("m[index[i], i]", False),
        ("cell(x, i)", False),
        ("x[0]", True),
        ("x[index[i]]", True),
        ("x[i] * x[i + 1]", True),
        ("x[i] * x[2 * i]", True),
        ("x[2 * i] * x[2 * i + 2]", True),
        ("x[i * m.shape[1] + index[i]]", True),
        ("m[i, 0] * m[0, i]", True),
        ("cell(x, i) * cell(x, 0)", True),
        ("cell(x, i) * cell(m[0], i) * m[i, 0]", True),
    ],
)
def test_a_gradient_is_added_atomically_unless_its_thread_owns_the_cell(value, is_shared):
    helper = "@wp.func\ndef cell(a: wp.array[float], k: int):\n    return a[k]"
    source = kernel_source(f"index: wp.array[int], m: wp.array2d[float], {FLOATS}", f"y[i] = {value}", before=helper)
    plain_additions = re.findall(r"_grad\[.*\] \+=", backward := translated(source).code.backward)
    assert ("atomicAdd" in backward, not plain_additions) == (is_shared, is_shared)


@pytest.mark.fast
def test_the_last_caution_takes_arrays_to_overlap():
    caution = PLAIN.raised(forward_passed=True).raised(forward_passed=True)
    assert "atomicAdd(&x_grad[" in translate(Module(PULL), CUDA, backward=True, caution=caution).code.backward
    assert caution.raised(forward_passed=True) is None


@pytest.mark.fast
def test_a_loop_runs_forward_again_unless_its_order_matters():
    summed, recorded, recomputed = (
        translated(name).code.backward for name in ("sum_until", "iteration_of_fixed_length", "product_of_any_length")
    )
    assert "while (k < x_shape1)" in summed and "--" not in summed
    assert "float a_at[20];" in recorded and "Recompute" not in recorded
    assert "// Recompute product" in recomputed
    assert recorded.count("for (") == 2
    searched = translated("first_positive").code.backward
    assert searched.count("break;") == 2 and not re.search("--|stopped", searched)


@pytest.mark.fast
def test_a_custom_gradient_is_used_and_each_helper_gets_a_backward_helper():
    backward = translated("helpers").code.backward
    assert "the author's gradient of `softplus`" in translated("helpers").doubt
    assert "d_x += adj_result / (1.0f + expf(-x));" in backward
    assert {"split", "decay", "grow", "square"} <= set(re.findall(r"__device__ \w+ (\w+)_backward", backward))


@pytest.mark.fast
def test_what_has_no_form_or_no_gradient_says_why():
    with pytest.raises(UntranslatableError, match=r"^a mesh$"):
        translated(kernel_source("mesh: wp.uint64, y: wp.array[wp.vec3]", "y[i] = wp.mesh_get_point(mesh, i)"))
    slots = translated(kernel_source(f"n: wp.array[int], {FLOATS}", "y[wp.atomic_add(n, 0, 1)] = x[i]"))
    assert slots.code.backward is None and "what an atomic returned" in slots.no_backward
    with_workspace = (
        "@wp.func\ndef triple(a: float, work: wp.array[float]):\n    return 3.0 * a\n\n\n@wp.func_grad(triple)\n"
        "def adj_triple(a: float, work: wp.array[float], adj_ret: float):\n"
        "    work[0] = 3.0 * adj_ret\n    wp.adjoint[a] += work[0]"
    )
    custom = translated(kernel_source(f"w: wp.array[float], {FLOATS}", "y[i] = triple(x[i], w)", before=with_workspace))
    assert custom.code.backward is None and "`triple` changes `work`" in custom.no_backward
    assert translated(kernel_source("x: wp.array[float]", "x[i] = x[i] * x[i]")).doubt.startswith(
        "the kernel overwrites `x`"
    )
    assert translated(kernel_source("x: wp.array[float]", "x[i] = 2.0 * x[i]")).doubt is None


def test_generated_kernels_translate_alike_in_every_process_and_without_warps_dialect():
    program = (
        "from tests.standalone.kernels import translated; from tests.support.kernels import generated\n"
        "for kernel in generated(8, size='medium', types=('dynamic_loop', 'helper', 'struct', 'multi_cond')):\n"
        "    print(translated(kernel.source).code.text)"
    )
    other = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    kernels = generated(8, size="medium", types=("dynamic_loop", "helper", "struct", "multi_cond"))
    assert other == "".join(translated(kernel.source).code.text + "\n" for kernel in kernels)
    assert not re.search(r"wp::|var_\d|goto", other)


@pytest.mark.fast
@pytest.mark.parametrize("page", ["README.md", "docs/standalone.md"])
def test_the_manuals_first_example_is_what_the_translator_writes(page):
    text = (Path(__file__).parents[2] / page).read_text()
    python, cpp = (re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1] for language in ("python", "cpp"))
    code = translated(f"import warp as wp\n{python}").code
    assert code.forward in cpp and ("_backward" not in cpp or code.backward in cpp)


@pytest.mark.fast
@pytest.mark.parametrize("targets", [(CPU, CUDA), (CUDA, CPU)])
def test_targets_that_are_translated_together_get_what_each_would_alone(targets):
    def alone(source, target):
        try:
            return translate(Module(source), target, backward=True)
        except UntranslatableError as error:
            return str(error)

    scatter = "@wp.func\ndef first(a: wp.array[float]):\n    return a[0] * a[0]"
    sources = [
        PULL,
        SOURCES["helpers"],
        kernel_source(FLOATS, "y[i] = x[i] - x[0] * x[1]"),
        kernel_source(FLOATS, "y[i] = x[i] * first(x)", before=scatter),
        kernel_source(FLOATS, "wp.tile_store(y, wp.tile_load(x, shape=4))"),
        kernel_source(FLOATS, "y[i] = float(wp.block_dim())"),
        kernel_source("mesh: wp.uint64, y: wp.array[wp.vec3]", "y[i] = wp.mesh_get_point(mesh, i)"),
    ]
    for source in sources:
        own, other = (alone(source, target) for target in targets)
        try:
            together = translate_both(Module(source), *targets, backward=True)
        except UntranslatableError as error:
            assert str(error) == own
        else:
            assert together == (own, None if isinstance(other, str) or "wp.tile_" in source else other)


@pytest.mark.fast
def test_a_hash_sign_in_a_string_starts_no_comment():
    lines = ('"""It\'s a "text".', "# Not one.", '"""', "# Don't stop.", r'wp.printf("\"#%d", i)', 'y[i] = x[i]  # "a')
    assert body_of(translated(kernel_source(FLOATS, *lines)).code.forward) == ["// Don't stop.", 'y[i] = x[i];  // "a']


@pytest.mark.fast
def test_a_library_function_that_was_written_before_still_follows_this_kernels_names():
    def prelude(before, value):
        params = "x: wp.array[wp.vec3], y: wp.array[float]"
        return translated(kernel_source(params, f"y[i] = {value}", before=before), backward=False).code.prelude

    call = "wp.radians(x[i][0]) * wp.length(wp.sample_unit_sphere(wp.rand_init(i)))"
    plain = prelude("", call)
    assert "PI" in plain and "PI_" not in plain
    assert prelude("@wp.func\ndef PI():\n    return 3.0", f"PI() * {call}") == plain.replace("PI", "PI_")
    assert prelude("", call) == plain


@pytest.mark.fast
def test_an_authors_constant_does_not_replace_the_librarys():
    source = kernel_source(FLOATS, "y[i] = PI * x[i] + wp.pi", before="PI = 3.0")
    text = translated(source, backward=False).code.text
    values = dict(re.findall(r"constexpr float (\w+) = ([\d.]+)f;", text))
    own, known = re.search(r"y\[i\] = (\w+) \* x\[i\] \+ (\w+);", text).groups()
    assert (float(values[own]), round(float(values[known]), 4)) == (3.0, 3.1416)


def test_the_manuals_program_prints_what_it_says(tmp_path):
    text = (Path(__file__).parents[2] / "docs/standalone.md").read_text()
    python, program = (re.search(rf"```{start}(.*?)```", text, re.DOTALL)[1] for start in ("python", "cpp(?=\n#)"))
    (tmp_path / "main.cpp").write_text(translated(f"import warp as wp{python}", "cpu").code.text + program)
    subprocess.run(["g++", "-std=c++17", "-o", tmp_path / "main", tmp_path / "main.cpp"], check=True)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, text=True, check=True).stdout
    assert f"// {printed}" in program and printed.strip()
