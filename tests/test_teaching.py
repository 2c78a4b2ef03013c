"""The parts of the teaching benchmark that decide whether its comparison is fair. None needs torch."""

from dataclasses import replace

import pytest

from benchmarks.teaching.data import tokens, training_sets
from benchmarks.teaching.scoring import sign_test
from benchmarks.teaching.settings import Settings, fix_settings

pytestmark = pytest.mark.fast


def test_both_tasks_get_the_same_kernels_and_fill_the_same_budget():
    def row(number, length):
        return {"id": number, "prompt_tokens": 9, "completion_tokens": length - 10}

    kernels = [{"forward": row(n, 100), "standalone": row(n, 40)} for n in range(50)]
    sets = training_sets(1000, kernels)
    assert [{row["id"] for row in rows} for rows in sets.values()] == [set(range(10))] * 2
    assert [sum(map(tokens, rows)) for rows in sets.values()] == [1000, 1000]


def test_the_paired_test_is_exact():
    assert [sign_test(0, 0), sign_test(3, 3), sign_test(0, 6), sign_test(9, 1)] == [1, 1, 2 / 64, 22 / 1024]


def test_a_folder_goes_on_only_with_its_own_settings(tmp_path):
    fix_settings(tmp_path, Settings(tokens=5))
    fix_settings(tmp_path, Settings(tokens=5))
    with pytest.raises(SystemExit, match="was begun with --tokens 5;"):
        fix_settings(tmp_path, replace(Settings(), tokens=6))
