"""Kernels modelled on faults that people met. Each name gives the true verdict."""

import ast
import re
import shutil

from tests.support.commands import read_rows, warpmill
from tests.support.kernels import CASES
from tests.support.warps import before
from warpmill.records.fingerprint import is_kernel

FILES = sorted((CASES / "checks").glob("*.py"))
NAMES = [node.name for path in FILES for node in ast.parse(path.read_text()).body if is_kernel(node)]
VERDICTS = {"right": ("passed", "passed"), "wrong": ("passed", "mismatch"), "miscompiled": ("mismatch", "not_run")}

# For some of them, how the detail starts.
LAUNCHES = {
    "wrong_turn_by_a_zero_vector": "where `spin` is the zero vector: spin.grad[",
    "wrong_corotated_energy_at_rest": "where `f` is the identity: f.grad[",
    "wrong_only_without_its_weights": "where `weights` is None: x.grad[",
    "wrong_gradient_that_is_assigned": "where gradients already hold values",
    "miscompiled_bisection_of_a_strided_array": "where arrays are strided views",
    "miscompiled_swap_in_a_test_of_itself": "its own wp.expect_eq fails: the value is 0, expected 1",
}


def test_every_case_gets_its_true_verdict(tmp_path):
    shutil.copytree(CASES / "checks", tmp_path / "checks")
    said = warpmill("ingest", "checks", "--no-device", "--jobs", 1, cwd=tmp_path).stdout
    warpmill("export", "--out", "data", "--include-mismatches", cwd=tmp_path)
    rows = read_rows(tmp_path / "data")
    assert sorted(row["kernel_name"] for row in rows) == sorted(NAMES * 2), said
    for row in rows:
        forward, backward = VERDICTS[row["kernel_name"].partition("_")[0]]
        if row["target"] == "cuda" and re.search("the size of a block|takes? a GPU", row["check_detail"] or ""):
            assert "wp.tile_" in row["python_source"]
            forward = backward = "not_run"
        else:
            assert row["coverage"] == 1, row["kernel_name"]
        if before("1.19") and "wp.texture_sample" in row["python_source"]:
            assert "wp.texture_sample is not differentiable" in row["check_detail"]
            backward = "not_run"
        wanted = forward, "no_backward" if row["ir_backward"] is None else backward
        assert (row["forward_check"], row["backward_check"]) == wanted, (row["kernel_name"], row["check_detail"])
        assert (row["check_detail"] or "").startswith(LAUNCHES.get(row["kernel_name"], ""))
