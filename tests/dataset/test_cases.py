"""An exported test case can be judged by `atol` and `rtol` alone."""

import json

import numpy as np
import pytest

from tests.support.commands import read_rows
from tests.support.kernels import kernel_source
from tests.support.ledgers import stored
from warpmill.dataset.cases import shown_check, with_one_tolerance
from warpmill.models.schema import open_database
from warpmill.reference.case import from_json
from warpmill.reference.language.module import Module


def accepts(document, expected, factor):
    """The documented rule, on each float array multiplied by the factor."""
    floats = [data.astype(float) for data in expected.values() if data.dtype.kind == "f"]
    return all(np.isclose(factor * data, data, document["rtol"], document["atol"]).all() for data in floats)


def test_the_plain_rule_is_as_wide_as_the_check_and_fails_wrong_numbers(first_run, stocked):
    kept = {(row["id"], row["target"]): row["test_case"] for row in stored(open_database(str(stocked / "warpmill.db")))}
    rows = [row for row in read_rows(first_run / "data") if row["target"] == "cpu" and row["test_case"]]
    kinked = [row for row in rows if json.loads(kept[row["id"], "cpu"])["atol"] == 1e30]
    assert kinked
    for row in rows:
        module, document = Module(row["python_source"]), json.loads(row["test_case"])
        plain = from_json(module, json.dumps({key: document[key] for key in document.keys() - {"partial_grads"}}))
        for section in ("expected", "expected_grads"):
            expected, atols = getattr(plain, section), plain.atols[section]
            assert all((atol <= document["atol"]).all() for atol in atols.values())
            if any(expected[path].any() for path in atols):
                assert not accepts(document, expected, 1.2), (row["seed"], section)
    # The scorer reads all that the check had.
    for row in kinked:
        shown, own = (
            from_json(Module(row["python_source"]), text) for text in (row["test_case"], kept[row["id"], "cpu"])
        )
        np.testing.assert_equal((shown.expected_grads, shown.atols), (own.expected_grads, own.atols))
        assert "1e+30" not in row["test_case"]


@pytest.mark.fast
def test_outputs_that_one_tolerance_cannot_judge_are_replaced_by_others():
    atols = {"expected": {"y": [1e-5, 50.0]}}
    text = json.dumps({"expected": {"y": [1.0, 2.0]}, "expected_grads": {}, "rtol": 2e-4, "atol": 50.0, "atols": atols})
    assert with_one_tolerance(text) is None
    source = kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = 2.0 * x[i]")
    shown = shown_check({"test_case": text, "detail": None, "launch_id_of_check": None, "python_source": source}, False)
    case = json.loads(shown["test_case"])
    assert case["atol"] < 1e-3 and np.allclose(case["expected"]["y"], 2 * np.array(case["args"]["x"]))
    assert shown["check_detail"].endswith("the test case has searched inputs")
