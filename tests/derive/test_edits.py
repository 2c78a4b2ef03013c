import ast
import hashlib
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from tests.support.commands import environment
from tests.support.kernels import CASES, checked, kernel_source
from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.derive import EDITS, derive
from warpmill.derive.edits.fusion import fuse
from warpmill.derive.edits.grafting import graft
from warpmill.derive.syntax.program import parse
from warpmill.derive.tidying import tidied, without_unused_definitions
from warpmill.records.results import Failure
from warpmill.records.rng import Rng
from warpmill.reference.inputs.case_builder import build_case
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module

# If this fails, the output changed: make the change a new generator version and add its line. Never edit a line.
GOLDEN = dict.fromkeys((1, 2), "52542a1d5e3453bf4b89cf1d5b316122e7e8e9de19fff91c23475bf2d30e7a8d")
SEEDS = range(12)
TWICE = "@wp.func\ndef twice(value: float):\n    return 2.0 * value\n"


def library():
    """Each kernel of the file, with the definitions that it needs."""
    shared, *kernels = (CASES / "edits.py").read_text().split("@wp.kernel\n")
    programs = [without_unused_definitions(parse(f"{shared}@wp.kernel\n{text}")) for text in kernels]
    return {program.kernel.names[0]: program.source for program in programs}


LIBRARY = library()


def derived(count, version=1):
    sources = list(LIBRARY.values())
    parents = [sources[seed % len(sources)] for seed in range(count)]
    return [derive(each, seed, [s for s in sources if s != each], version).source for seed, each in enumerate(parents)]


def digest(version):
    return hashlib.sha256("".join(derived(90, version)).encode()).hexdigest()


def variants(source, edit, *donors):
    """What one edit makes of a source, over a few seeds."""
    program = parse(source)
    edited = (edit(program, *map(parse, donors), Rng(str(seed))) for seed in SEEDS)
    return sorted({tidied(each, program).source for each in edited if each})


@cache
def case_of(source):
    return build_case(Module(source), source)


def assert_computes_the_same(source, edited, by_position=False):
    """On the inputs that the reference finds for the first, in each array that the second writes."""
    case, module = case_of(source), Module(edited)
    paths = [leaf.path for leaf in module.leaves]
    old = dict(zip(paths, [leaf.path for leaf in Module(source).leaves] if by_position else paths, strict=True))
    buffers = run(module, case.dim, {path: case.args[old[path]][None] for path in paths}).buffers
    written = [path for path, buffer in buffers.items() if buffer.written.any()]
    assert written, edited
    for path in written:
        np.testing.assert_allclose(buffers[path].data[0], case.expected[old[path]], rtol=1e-5, err_msg=edited)
    return {old[path] for path in written}


@pytest.mark.parametrize("version", GOLDEN)
def test_a_change_of_derived_output_needs_a_new_generator_version(version):
    assert digest(version) == GOLDEN[version]


def test_a_derived_source_is_the_same_in_a_process_with_other_string_hashes():
    script = "from tests.derive.test_edits import digest; print(digest(1))"
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment(PYTHONHASHSEED=7), capture_output=True, text=True
    )
    assert done.stdout.strip() == GOLDEN[1]


def test_warp_accepts_derived_kernels(compiler):
    results = checked(compiler, list(dict.fromkeys(derived(45))), check="none")
    assert len(results) > 40 and [each.message for each in results if isinstance(each, Failure)] == []


@pytest.mark.parametrize(
    ("edit", "kernel", "least"),
    [
        ("inline", "press", 3),
        ("inline", "drift", 1),
        *((edit, kernel, 3) for edit in ("extract", "rename") for kernel in LIBRARY),
    ],
)
def test_inlining_extracting_and_renaming_keep_the_meaning(edit, kernel, least):
    source = LIBRARY[kernel]
    edited = variants(source, EDITS[edit])
    assert len(edited) >= least and source not in edited
    for each in edited:
        assert assert_computes_the_same(source, each, by_position=True) == set(case_of(source).expected)


def test_a_slice_computes_one_output_and_sheds_what_the_other_needed():
    source = LIBRARY["press"]
    sliced = {assert_computes_the_same(source, each).pop(): each for each in variants(source, EDITS["slice"])}
    assert [kernel_of(parse(sliced[name])).outputs for name in ("force", "load")] == [["force"], ["load"]]
    assert "# Penalty force" in sliced["force"] and "deposit" not in sliced["force"]
    assert not any(word in sliced["load"] for word in ("Penalty", "softened", "STIFFNESS", "Ground"))


@pytest.mark.parametrize(("operator", "name"), [("+", "add"), ("//", "floordiv"), ("|", "bit_or"), ("<<", "lshift")])
def test_a_helper_that_only_an_operator_calls_is_kept(operator, name):
    overload = f"@wp.func\ndef {name}(a: wp.vec2, b: float):\n    return a[0] * b\n"
    source = kernel_source("x: wp.array[float]", f"x[i] = wp.vec2(x[i]) {operator} 2.0", before=f"{overload}\n{TWICE}")
    kept = without_unused_definitions(parse(source)).source
    assert f"def {name}(" in kept and "twice" not in kept


def test_a_swap_leaves_indices_divisors_and_limits_alone():
    body = "y[i + 1] = wp.sin(x[2 * i]) / (wp.abs(x[i]) + 1.0)", "z[i] = wp.max(x[i], 0.0)"
    source = kernel_source("x: wp.array[float], y: wp.array[float], z: wp.array[float]", *body)
    lines = {line.strip() for each in variants(source, EDITS["swap"]) for line in each.splitlines()}
    new = lines - {line.strip() for line in source.splitlines()}
    swaps = [("sin", "cos"), ("sin", "tanh"), ("sin", "atan"), ("/", "*")]
    assert len(new) > 1 and new <= {body[0].replace(*pair) for pair in swaps}


def test_a_swap_drops_the_comments_on_what_it_reaches_and_keeps_the_others():
    source = kernel_source(
        "x: wp.array[float], y: wp.array[float], seen: wp.array[int]",
        "# Mark the thread.",
        "seen[i] = 1",
        "",
        "# The sine of the angle.",
        "s = wp.sin(x[i])",
        "",
        "y[i] = s  # between -1 and 1",
    ).replace("    i = ", '    """Takes sines."""\n    i = ')
    edited = variants(source, EDITS["swap"])
    assert edited
    for each in edited:
        assert "# Mark the thread." in each and not any(word in each for word in ("sine", "between", "wp.sin"))


def test_a_rename_reaches_every_name_with_the_word_and_drops_a_comment_with_an_old_name():
    body = "# Half of old_vel is kept.", "vel = 0.5 * old_vel[i]", "", "# Damped.", "y[i] = vel"
    (edited,) = variants(kernel_source("old_vel: wp.array[float], y: wp.array[float]", *body), EDITS["rename"])
    assert "velocity = 0.5 * old_velocity[i]" in edited and "# Damped." in edited and "Half" not in edited


def test_a_change_of_precision_converts_and_drops_talk_of_precision():
    body = "# Safe in float32.", "half = 0.5 * x[i]", "", "# Never negative.", "y[i] = half * half"
    edited = variants(kernel_source("x: wp.array[float], y: wp.array[float]", *body), EDITS["precision"])
    assert any("half = wp.float64(0.5) * x[i]" in each and "wp.array[float]" not in each for each in edited)
    assert any("x: wp.array[wp.float16]" in each and "0.5 * float(x[i])" in each for each in edited)
    assert all("# Never negative." in each and "Safe" not in each for each in edited)


def test_a_spatial_vector_of_two_halves_keeps_its_precision():
    params = "v: wp.array[wp.spatial_vector], w: wp.array[wp.spatial_vector]"
    source = kernel_source(params, "w[i] = wp.spatial_vector(wp.spatial_bottom(v[i]), wp.spatial_top(v[i]))")
    assert variants(source, EDITS["precision"]) == []


def test_a_relatives_block_comes_with_what_it_needs_and_writes_only_its_own_output():
    host = kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = x[i]")
    donor = kernel_source("x: wp.array[float], z: wp.array[float]", "z[i] = twice(x[i])", before=TWICE)
    donor = donor.replace("[i]", "[tid]").replace("i = ", "tid = ")
    (fused,) = variants(host, fuse, donor)
    assert TWICE in fused and fused.endswith("    y[i] = x[i]\n\n    z[i] = twice(x[i])\n")
    assert variants(host, fuse, host) == []


def test_a_value_passes_through_a_relatives_formula():
    host = kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = x[i]  # a copy")
    donor = kernel_source("u: wp.array[float], v: wp.array[float]", "t = u[i]", "v[i] = wp.tanh(t) * 3.0")
    (grafted,) = variants(host, graft, donor)
    assert grafted.endswith("    y[i] = wp.tanh(x[i]) * 3.0\n")


@pytest.mark.parametrize(
    "source",
    [
        "not python (",
        "import warp as wp\n",
        kernel_source("x: wp.array[float]", "pass"),
        kernel_source("x: wp.array[float]", "x[i] = x[i] + 1.0", 'wp.printf(wp.static(f"{1}"))'),
    ],
)
def test_nothing_is_derived_from_a_source_that_no_edit_fits(source):
    assert derive(source, 0, list(LIBRARY.values())) is None


def test_statements_that_share_a_line_and_other_indentation_are_edited_too():
    source = "import warp as wp\r\n@wp.kernel\r\ndef k(x: wp.array[float], y: wp.array[float]):\r\n\ti = wp.tid()\r\n"
    source += "\tif x[i] > 0.0: é = wp.sin(x[i]); y[i] = é * é + x[i]\r\n"
    edited = variants(source, EDITS["extract"])
    assert edited and all(len(ast.parse(each).body) == 3 for each in edited)
    for each in edited:
        assert assert_computes_the_same(source, each) == {"y"}
