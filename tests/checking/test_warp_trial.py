"""A Warp that warpmill does not know. Each is a mock: the installed Warp under another number, perhaps with a fault."""

from importlib.metadata import distribution
from pathlib import Path

import pytest

from tests.support.commands import environment, read_rows, warpmill
from tests.support.warps import WARP

ADVICE = "Warp 1.17.0 to 1.20.1 work: pip install 'warp-lang>=1.17.0,<=1.20.1'"
# A later version of the installed release, so that the mock behaves as its number says.
NEWER = f"{WARP.rpartition('.')[0]}.99"
ONE_KERNEL = ("run", "--count", 1, "--size", "small", "--target", "cpu", "--jobs", 1)


def mock_warp(folder, version, fault=""):
    """Return the variables under which Python finds a Warp of this version, that runs `fault` when it is imported."""
    real, mock = Path(distribution("warp-lang").locate_file("warp")), folder / "site" / "warp"
    mock.mkdir(parents=True)
    for path in real.iterdir():
        if path.name not in ("__init__.py", "__pycache__"):
            (mock / path.name).symlink_to(path)
    (mock / "__init__.py").write_text(f"{(real / '__init__.py').read_text()}\n__version__ = {version!r}\n{fault}\n")
    info = mock.with_name(f"warp_lang-{version}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(f"Name: warp-lang\nVersion: {version}\n")
    return environment(PYTHONPATH=mock.parent)


def test_a_newer_warp_that_works_is_used_and_its_rows_are_its_own(tmp_path):
    warpmill(*ONE_KERNEL, "--out", "data", cwd=tmp_path, env=mock_warp(tmp_path, f"{NEWER}+cu12"))
    assert [(row["warp_version"], row["forward_check"]) for row in read_rows(tmp_path / "data")] == [(NEWER, "passed")]
    again = warpmill("recheck", "--no-device", "--jobs", 1, cwd=tmp_path)
    assert f"rows of Warp {NEWER} are not rechecked, since this is Warp {WARP}" in again.stderr
    assert "done: 0 kernel-targets" in again.stdout


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("import warp._src.codegen as c; del c.StructInstance", "has no attribute 'StructInstance'"),
        ("import warp._src.gone", "No module named 'warp._src.gone'"),
        (
            "import warp._src.codegen as c; c.cpu_module_header += '#define length_sq length\\n'",
            "a sound cpu kernel does not pass: total[",
        ),
    ],
    ids=["lost internals", "no import", "wrong results"],
)
def test_a_newer_warp_that_fails_is_refused_by_name_before_a_job_is_stored(tmp_path, fault, cause):
    said = warpmill(*ONE_KERNEL, cwd=tmp_path, env=mock_warp(tmp_path, NEWER, fault), status=1).stderr
    assert f"Warp {NEWER} is not known to this warpmill, and failed its trial" in said
    assert cause in said and ADVICE in said
    assert not (tmp_path / "warpmill.db").exists()


@pytest.mark.parametrize("command", [ONE_KERNEL, ("doctor",), ("worker", "--queue", "cpu")], ids=lambda each: each[0])
def test_an_older_warp_is_refused_by_name(tmp_path, command):
    done = warpmill(*command, cwd=tmp_path, env=mock_warp(tmp_path, "1.16.0", "raise SystemExit"), status=1)
    assert f"Warp 1.16.0 is too old for warpmill. {ADVICE}" in done.stdout + done.stderr
