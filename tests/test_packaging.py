import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.commands import environment, read_rows

ROOT = Path(__file__).parents[1]
MAPPED = ("models", "producer", "worker")


def test_the_wheel_holds_the_whole_tree_and_runs_beside_a_users_models_py(tmp_path):
    source = tmp_path / "source"
    for name in ("warpmill", *MAPPED):
        shutil.copytree(ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    tree = {str(path.relative_to(source)) for path in (source / "warpmill").rglob("*") if path.is_file()}
    tree |= {
        f"warpmill/{path.relative_to(source)}"
        for name in MAPPED
        for path in (source / name).rglob("*")
        if path.is_file()
    }
    # By way of the sdist, as `build` does by default.
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", tmp_path, source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == tree
        wheel.extractall(tmp_path / "site")

    home = tmp_path / "home"
    home.mkdir()
    for name in (*MAPPED, "warp", "numpy"):
        (home / f"{name}.py").write_text("raise SystemExit('a file of the user was imported')")
    script = "import warpmill.cli.main as m; assert '/site/' in m.__file__; m.main()"
    run = ["run", "--count", "2", "--seed", "2", "--target", "cpu", "--out", "data"]
    command = [sys.executable, "-P", "-c", script, *run]
    subprocess.run(command, cwd=home, env=environment(PYTHONPATH=tmp_path / "site"), check=True, capture_output=True)
    assert [row["forward_check"] for row in read_rows(home / "data")] == ["passed", "passed"]


def test_no_pattern_repeats_a_group_possessively():
    """Before Python 3.11.5, as in Debian 12, `(?:x)*+` can match wrongly. `(?>(?:x)*)` means the same."""
    sources = [path for name in ("warpmill", *MAPPED) for path in (ROOT / name).rglob("*.py")]
    assert [path.name for path in sources if re.search(r"(?<!\\)\)[*+?]\+", path.read_text())] == []


@pytest.mark.fast
def test_the_lock_file_pins_every_dependency_and_names_no_registry():
    text, project = (ROOT / "requirements.lock").read_text(), tomllib.loads((ROOT / "pyproject.toml").read_text())
    lines = (Requirement(line) for line in text.splitlines() if not line.startswith("#"))
    pinned = {canonicalize_name(line.name): str(line.specifier).removeprefix("==") for line in lines}
    extras = project["project"]["optional-dependencies"]
    for wanted in map(Requirement, (*project["project"]["dependencies"], *extras["tokens"], *extras["dev"][1:])):
        assert pinned[canonicalize_name(wanted.name)] in wanted.specifier
    assert "://" not in text
