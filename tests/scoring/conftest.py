"""One export and one warm scorer for all the tests here, since a scorer takes seconds to precompile its headers."""

import json
import shutil

import pytest

from tests.cases import standalone_texts as texts
from tests.support.standalone import code_for
from warpmill import Scorer
from warpmill.checking.oracle import oracle_for
from warpmill.records.fingerprint import describe
from warpmill.records.versions import installed_versions

WRITTEN = {
    "pull": (texts.PULL, texts.PULL_CODE),
    "struct": (texts.STRUCT, texts.STRUCT_CODE),
    "total": (texts.TOTAL, texts.TOTAL_CODE),
    "tiled": (texts.TILED, texts.TILED_CODE),
}


@pytest.fixture(scope="package")
def written_rows():
    """Rows that have the standalone code of cases/standalone_texts.py and no IR, by name and target."""
    rows = {}
    for name, (source, code) in WRITTEN.items():
        kernel, test_case = describe(source), oracle_for(source).stored.test_case
        for target in ("cpu", "cuda"):
            rows[name, target] = {
                "id": kernel.id,
                "target": target,
                "kernel_name": kernel.name,
                "python_source": source,
                "ir_prelude": "",
                "ir_forward": "",
                "ir_backward": None,
                "warp_version": installed_versions().warp,
                **{f"standalone_{part}": text for part, text in vars(code_for(code, target)).items()},
                "test_case": test_case,
            }
    return rows


@pytest.fixture(scope="package")
def dataset(first_run, asked, tmp_path_factory):
    """Generated kernels and those of cases/answers, in one export."""
    folder = tmp_path_factory.mktemp("both")
    for shard in (*first_run.glob("data/*/*.parquet"), *asked.glob("*/*.parquet")):
        (folder / shard.parent.name).mkdir(exist_ok=True)
        (folder / shard.parent.name / shard.name).symlink_to(shard)
    return folder


@pytest.fixture(scope="package")
def scorer(sandbox, dataset, written_rows, tmp_path_factory):
    """It has the rows of `dataset` and `written_rows`."""
    folder = shutil.copytree(dataset, tmp_path_factory.mktemp("scored"), symlinks=True, dirs_exist_ok=True)
    (folder / "cpu" / "test-own.jsonl").write_text("\n".join(map(json.dumps, written_rows.values())))
    with pytest.MonkeyPatch.context() as patch, Scorer(folder, jobs=1, timeout=8, device=False) as warm:
        patch.setenv("SECRET", "hunter2")
        yield warm
