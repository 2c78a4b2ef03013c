from statistics import mean

import pytest

from warpmill.dataset.budget import Candidate, Sampler
from warpmill.dataset.options import ExportOptions
from warpmill.dataset.records import Record

pytestmark = pytest.mark.fast


def made(count, count_tokens=len):
    """Every fourth is twenty times as long, and every hundredth is in `test`."""
    blank = dict.fromkeys(("ir_prelude", "ir_forward", "ir_backward")) | {"target": "cpu", "warp_version": "1"}
    rows = (
        blank | {"id": str(n), "split": "train" if n % 100 else "test", "python_source": "x" * (10 if n % 4 else 200)}
        for n in range(count)
    )
    return [Record(row, "", ExportOptions(), count_tokens) for row in rows]


def chosen(records, budget, page=50):
    sampler = Sampler(budget)
    for start in range(0, len(records), page):
        cutoffs = sampler.so_far()
        for record in records[start : start + page]:
            sampler.add(Candidate.of(record, cutoffs))
    sample, _ = sampler.sample()
    return [record for record in records if record in sample]


def test_a_sample_favours_no_length_and_no_order():
    records = made(10_000)
    kept = chosen(records, 100_000)
    assert 99_800 < sum(record.tokens for record in kept) <= 100_000
    assert 0.22 < mean(record.tokens == 200 for record in kept) < 0.28
    assert 4700 < mean(int(record.row["id"]) for record in kept) < 5300
    assert abs(sum(record.row["split"] == "test" for record in kept) - len(kept) / 100) <= 1
    assert chosen(records[::-1], 100_000) == kept[::-1]
    assert chosen(records, 100_000, page=1) == chosen(records, 100_000, page=10_000) == kept


def test_an_exact_budget_keeps_all_and_a_small_one_keeps_a_test_row():
    records = made(1000)
    assert chosen(records, sum(record.tokens for record in records)) == records
    assert {record.row["split"] for record in chosen(records, 400)} == {"train", "test"}


def test_a_small_budget_tokenizes_few_rows():
    counted = []
    chosen(made(10_000, lambda text: counted.append(text) or len(text)), 2000)
    assert len(counted) < 500
