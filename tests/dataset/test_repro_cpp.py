"""The file that `show --standalone --repro` writes, built by the real g++ and run."""

import shutil
import subprocess
from functools import cache

import pytest

from tests.cases.standalone_texts import PULL, PULL_CODE, STRUCT, STRUCT_CODE, TILED, TILED_CODE
from tests.support.commands import read_rows, warpmill
from tests.support.kernels import kernel_source
from tests.support.standalone import code_for, sharing_memory
from tests.support.warps import needs_warp
from warpmill.checking.oracle import oracle_for
from warpmill.dataset.repro_cpp.writing import cpp_file
from warpmill.errors import WarpmillError
from warpmill.records.standalone import StandaloneCode
from warpmill.records.targets import target_named
from warpmill.reference.case import to_json

pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="no g++ was found; on Debian: apt-get install g++")

# Slots from a counter, an array of structs, 16-bit floats, the widest integers, and names that the test also uses.
SLOTS = kernel_source(
    "x: wp.array[wp.float16], check: wp.float16, big: wp.uint64, count: wp.array[int], launch: wp.array[Hit]",
    "hit = Hit()",
    "hit.size = x[i] * check",
    "hit.key = ~big - wp.uint64(i)",
    "launch[wp.atomic_add(count, 0, 1)] = hit",
    before="@wp.struct\nclass Hit:\n    size: wp.float16\n    key: wp.uint64\n",
    decorator="@wp.kernel(enable_backward=False)",
)
SLOTS_CODE = StandaloneCode(
    prelude="",
    forward="""struct Hit { _Float16 size; unsigned long long key; };
struct Value { _Float16 number; };
const int EOF = 0, rtol = 1;
KERNEL probe(const _Float16* x, Value check, unsigned long long big, int* count, Hit* launch, int dim0) {
    EACH(dim0) {
        int i = dim0 - 1 - tid;
        launch[atomicAdd(&count[EOF], rtol)] = {_Float16(x[i] * check.number), ~big - i};
    }
}
""",
    backward=None,
)


@cache
def cases_of(source):
    oracle = oracle_for(source)
    return {case.kind: to_json(oracle.module, case) for case in oracle.cases}


def built_and_run(folder, text):
    (folder / "repeat.cu").write_text(text)
    command = ["g++", "-std=c++17", "-pthread", "-x", "c++", "repeat.cu"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (built.returncode, built.stderr) == (0, "")
    done = subprocess.run(["./a.out"], cwd=folder, capture_output=True, text=True)
    return done.returncode, done.stdout


def file_for(source, code, target, *edits, kind=None):
    return cpp_file(source, code_for(code, target, *edits), target_named(target), cases_of(source)[kind])


@pytest.mark.parametrize(
    ("source", "code", "target", "kind"),
    [
        (PULL, PULL_CODE, "cpu", "gradients in use"),
        (STRUCT, STRUCT_CODE, "cuda", "layout"),
        (TILED, TILED_CODE, "cuda", None),
        (SLOTS, SLOTS_CODE, "cuda", None),
    ],
    ids=["vectors", "struct", "tiles", "slots"],
)
def test_right_code_passes(tmp_path, source, code, target, kind):
    status, said = built_and_run(tmp_path, file_for(source, code, target, kind=kind))
    verdicts = [line.partition(":")[0] for line in said.splitlines()]
    assert (status, verdicts) == (0, ["forward passed", "backward passed"][: 1 + bool(code.backward)]), said


@pytest.mark.parametrize(
    ("source", "code", "edit", "words"),
    [
        (PULL, PULL_CODE, ("0.5f", "0.501f"), ("energy[0][0] is ", "forward failed")),
        (
            PULL,
            PULL_CODE,
            ("new_ * d_energy", "d_energy"),
            ("forward passed", "x.grad[0][0][0] is ", "backward failed"),
        ),
        (STRUCT, STRUCT_CODE, ("y[tid] = s.scale", "s.table[0] = y[tid] = s.scale"), ("s.table[0][0] is ",)),
        (SLOTS, SLOTS_CODE, ("~big - i", "~big - tid"), ("launch.", "forward failed")),
    ],
    ids=["result", "gradient", "input", "slots"],
)
def test_a_seeded_fault_is_printed_and_fails(tmp_path, source, code, edit, words):
    status, said = built_and_run(tmp_path, file_for(source, code, "cuda", edit))
    assert status == 1
    assert all(each in said for each in words), said


def test_captured_arrays_may_share_memory_and_the_file_says_whose_they_are(tmp_path):
    def sharing(stride):
        source, oracle, code = sharing_memory(stride)
        return cpp_file(source, code, target_named("cpu"), oracle.stored.test_case)

    assert built_and_run(tmp_path, sharing(1)) == (0, "forward passed: 5 numbers compared\n")
    assert "a captured program's own arguments" in sharing(1)
    with pytest.raises(WarpmillError, match="strided view"):
        sharing(2)


@pytest.mark.parametrize(
    ("target", "feature"),
    [
        ("cpu", "struct"),
        ("cuda", "quat"),
        pytest.param("cuda", "tile_sum", marks=needs_warp("1.18", "blocks of threads on the host")),
    ],
)
def test_show_gives_a_stored_rows_code_alone_or_as_a_file_that_passes(first_run, stocked, target, feature):
    rows = (row for row in read_rows(first_run / "data") if row["target"] == target and feature in row["features"])
    row = max(rows, key=lambda row: (bool(row["standalone_forward"]), bool(row["standalone_backward"])))
    command = ("show", row["id"], "--standalone", "--target", target)
    alone = warpmill(*command, cwd=stocked).stdout
    assert row["standalone_forward"] in alone
    assert "wp::" not in alone and "import warp" not in alone
    status, said = built_and_run(stocked, warpmill(*command, "--repro", cwd=stocked).stdout)
    assert (status, "backward passed" in said) == (0, bool(row["standalone_backward"])), said


def test_show_says_why_a_row_has_no_standalone_code(first_rows, stocked):
    row = next(row for row in first_rows if row["kernel_type"] == "mesh" and row["forward_check"] == "passed")
    refusal = warpmill("show", row["id"], "--standalone", "--repro", cwd=stocked, status=1).stderr
    reason = refusal.partition("has no standalone code: ")[2]
    assert "mesh" in reason.lower()
    assert f"// cpu has no standalone code: {reason}" in warpmill("show", row["id"], cwd=stocked).stdout
    conflicting = ("--standalone", "--repro", "--reduce")
    assert "does not go with" in warpmill("show", row["id"], *conflicting, cwd=stocked, status=2).stderr


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc was found")
def test_nvcc_builds_the_cuda_file(tmp_path):
    (tmp_path / "repeat.cu").write_text(file_for(TILED, TILED_CODE, "cuda"))
    built = subprocess.run(["nvcc", "-std=c++17", "-c", "repeat.cu"], cwd=tmp_path, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
