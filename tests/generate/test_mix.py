from collections import Counter

import pytest

from warpmill.dataset.commands import job_flags
from warpmill.errors import UsageError
from warpmill.models.jobs import JobSpec
from warpmill.models.sources import Generated
from warpmill.records.spec import KERNEL_TYPES, specs_for

pytestmark = pytest.mark.fast


def specs(count, seed=0, **options):
    source = Generated(count=count, seed=seed, **options)
    return specs_for(source.seeds(range(count)), source.kernel_types, source.size)


def test_weights_and_repeats_set_the_mix_of_types():
    weighted = specs(40, kernel_types=("vector:3", " loop : 1"))
    assert Counter(spec.kernel_type for spec in weighted) == {"vector": 30, "loop": 10}
    assert specs(40, kernel_types=("vector", "loop", "vector:2")) == weighted
    assert specs(15, 25, kernel_types=("vector:3", "loop")) == weighted[25:]


def test_several_sizes_mix_within_each_type():
    found = Counter((s.kernel_type, s.size) for s in specs(2000, kernel_types=("loop", "math"), size="small:3,huge"))
    assert found.keys() == {(kernel_type, size) for kernel_type in ("loop", "math") for size in ("small", "huge")}
    assert 700 < found["loop", "small"] < 800


def test_a_short_run_has_every_type():
    assert {spec.kernel_type for spec in specs(26)} == KERNEL_TYPES.keys()


def test_a_mix_is_written_back_as_flags():
    source = Generated(count=5, kernel_types=("loop", "math", "loop"), size="large, small:2")
    assert job_flags(JobSpec(source=source)) == "--count 5 --type loop:2,math --size large,small:2"
    assert job_flags(JobSpec(source=Generated(count=5, generator_version=1))) == "--count 5 --generator-version 1"


@pytest.mark.parametrize(
    ("types", "size", "cause"),
    [
        ("loop:0", "small", "from 1 to 1,000, not '0'"),
        ("loop:1.5", "small", "not '1.5'"),
        ("loop:", "small", "not ''"),
        ("loop:600,loop:600", "small", "not 1200"),
        (f"loop:{'9' * 5000}", "small", "from 1 to 1,000"),
        (",", "small", "unknown kernel type ''"),
        ("loop", "small,vast", "unknown size 'vast'"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_mix_is_refused(types, size, cause):
    with pytest.raises(UsageError, match=cause):
        Generated(count=1, kernel_types=tuple(types.split(",")), size=size)
