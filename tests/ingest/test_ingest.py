import os
import shutil
import subprocess
import sys
from collections import Counter
from importlib.metadata import version

import pytest

from tests.support.commands import SHORT, environment, read_rows, warpmill
from tests.support.kernels import CASES, case_sources, generated, kernel_source
from tests.support.warps import before
from warpmill import extract_ir
from warpmill.errors import UsageError, WarpmillError
from warpmill.ingest.files import source_files

SOUND = kernel_source("x: wp.array[float], y: wp.array[float]", "y[i] = x[i] * 2.0")
CHEAP = ("--target", "cpu", "--jobs", 1)


def ingest(folder, *args, status=0, **settings):
    done = warpmill(
        "ingest", *args, "--out", "data", "--no-device", cwd=folder, env=environment(**settings), status=status
    )
    return done.stdout + done.stderr, read_rows(folder / "data")


def test_a_package_is_lifted_with_just_what_each_kernel_needs(tmp_path):
    shutil.copytree(CASES / "library", tmp_path / "library")
    said, rows = ingest(tmp_path, "library", "--license", "MIT", "--strict")
    names = Counter(row["kernel_name"].rpartition("__")[2] for row in rows)
    once = dict.fromkeys(("aliases", "options", "custom_gradient", "static", "attributes"), 2)
    assert names == once | {"generic": 4, "generic_without_overloads": 6, "shift": 4}
    assert {(row["split"], row["license"], row["compiled"], row["seed"]) for row in rows} == {
        ("real", "MIT", True, None)
    }
    by_name = {row["kernel_name"]: row for row in rows}
    for name in ("aliases", "custom_gradient", "attributes", "generic"):
        assert (by_name[name]["forward_check"], by_name[name]["backward_check"]) == ("passed", "passed")
    assert (by_name["options"]["forward_check"], by_name["options"]["backward_check"]) == ("passed", "no_backward")
    source = by_name["aliases"]["python_source"]
    assert "# Free bodies only." in source
    assert not any(text in source for text in ("UNUSED", "never_called", "a * 4", "library", "FIXED"))
    lines = (CASES / "library" / "kernels.py").read_text().splitlines()
    path, line = by_name["aliases"]["origin"].split(":")
    assert (path, lines[int(line) - 1][:12]) == ("library/kernels.py", "def aliases(")
    assert "generic_without_overloads, which is generic with no declared overload: float16; float32; float64" in said
    assert "unmade: it is made by code that importing does not run" in said


def test_wrong_gradients_are_named_kept_apart_and_repeatable(tmp_path):
    shutil.copy(CASES / "adjoints.py", tmp_path)
    said, rows = ingest(tmp_path, "adjoints.py", *CHEAP)
    named = {line.split()[3]: line for line in said.splitlines() if line.startswith("wrong gradient: adjoints.py:")}
    assert {*named, *(row["kernel_name"] for row in rows)} == case_sources("adjoints.py").keys()
    assert all(name.startswith("wrong") for name in named)
    assert all(row["kernel_name"].startswith("right") for row in rows)
    ingest(tmp_path, "adjoints.py", *CHEAP, "--strict", status=1)
    assert f"{len(named)} x backward mismatch" in warpmill("failures", cwd=tmp_path).stdout
    warpmill("export", "--out", "all", "--include-mismatches", cwd=tmp_path)
    wrong = next(row for row in read_rows(tmp_path / "all") if row["kernel_name"] == "wrong_sum_then_square")
    (tmp_path / "repro.py").write_text(warpmill("show", wrong["id"], "--repro", cwd=tmp_path).stdout)
    done = subprocess.run(
        [sys.executable, "repro.py"],
        cwd=tmp_path,
        env=environment(WARP_CACHE_PATH=tmp_path),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "MISMATCH  x.grad" in done.stdout, "ok        out" in done.stdout) == (1, True, True)


def test_files_as_people_save_them_work_and_bad_ones_stop_nothing(tmp_path):
    folder = tmp_path / "my kernels é"
    folder.mkdir()
    variants = {
        "bom": SOUND.encode("utf-8-sig"),
        "crlf": SOUND.replace("\n", "\r\n").encode(),
        "tabs": SOUND.replace("    ", "\t").encode(),
        "latin": f"# -*- coding: latin-1 -*-\n{SOUND}    # caf\xe9\n".encode("latin-1"),
        "größe mit platz": SOUND.replace("x[", "größe[").replace("x:", "größe:").encode(),
    }
    for n, (name, data) in enumerate(variants.items()):
        (folder / f"{name}.py").write_bytes(data.replace(b"2.0", f"{n}.5".encode()))
    bad = {
        "syntax": ("def (:\n", "syntax error on line 1"),
        "crashes": (f"import os\nN = os._exit(5)\n{SOUND.replace('2.0', 'N')}", "exited with status 5"),
        "huge": (SOUND + "#" * 2**21, "larger than the limit of 2 MB"),
    }
    unimportable = {
        "exits": (f"{SOUND}raise SystemExit(3)\n", "SystemExit"),
        "hangs": (f"{SOUND}while True: pass\n".replace("2.0", "3.0"), "no answer in 6 seconds"),
    }
    for name, (text, _) in (bad | unimportable).items():
        (folder / f"{name}.py").write_text(text)
    (folder / "loop.py").symlink_to("loop.py")
    (folder / os.fsdecode(b"caf\xe9.py")).write_text(SOUND.replace("2.0", "7.0"))
    (folder / "script.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    said, rows = ingest(tmp_path, folder, "--target", "cpu", "--check", "none", WARPMILL_KERNEL_TIMEOUT=6)
    assert sorted(row["origin"].partition(".py")[0] for row in rows) == sorted([*variants, *unimportable, r"caf\udce9"])
    assert "skipped loop.py: it is not a plain file" in said
    for name, (_, cause) in unimportable.items():
        assert any(line.startswith(f"read {name}.py without") and cause in line for line in said.splitlines())
    for name, (_, cause) in bad.items():
        assert any(line.startswith(f"skipped {name}.py: ") and cause in line for line in said.splitlines())
    assert not (tmp_path / "ran").exists()


@pytest.mark.fast
@pytest.mark.parametrize("argument", ["", "~no-such-user/kernels.py", "sys", "json.absent", "__main__"])
def test_an_argument_that_names_no_source_is_refused(argument, monkeypatch):
    # As under the `warpmill` script, whichever way pytest was started.
    monkeypatch.setattr(sys.modules["__main__"], "__spec__", None)
    with pytest.raises(UsageError, match="is neither a file"):
        source_files(argument)


def test_strict_fails_on_what_does_not_compile_and_strict_unchecked_on_what_was_not_run(tmp_path):
    native = '@wp.func_native("return nonsense;")\ndef broken(a: float) -> float: ...'
    cases = {
        "refused": ("y[i] = wp.vec3(1.0)", "--strict", "Warp cannot generate it"),
        "uncompiled": ("y[i] = broken(x[i])", "--strict", "failed at compile"),
        "racy": ("y[0] = x[i]", "--strict-unchecked", "not run: racy.py:"),
    }
    (tmp_path / "first.py").write_text(SOUND)
    for name, (body, _, _) in cases.items():
        source = kernel_source("x: wp.array[float], y: wp.array[float]", body, before=native)
        (tmp_path / f"{name}.py").write_text(source)
    warpmill("ingest", ".", *CHEAP, cwd=tmp_path)
    warpmill("ingest", "racy.py", *CHEAP, "--strict", cwd=tmp_path)
    for name, (_, flag, said) in cases.items():
        assert said in warpmill("ingest", "first.py", f"{name}.py", *CHEAP, flag, cwd=tmp_path, status=1).stdout


def test_a_named_file_without_kernels_is_an_error(tmp_path):
    (tmp_path / "plain.py").write_text("x = 1\n")
    assert "plain.py: it has no kernels" in ingest(tmp_path, "plain.py", status=1)[0]
    assert not (tmp_path / "warpmill.db").exists()


def test_warps_examples_keep_their_origin_and_licence(tmp_path):
    ingest(tmp_path, "warp.examples.core.example_sph", "warp.examples.tile.example_tile_nbody")
    warpmill("export", "--out", "all", "--include-mismatches", cwd=tmp_path)
    rows = read_rows(tmp_path / "all")
    assert len(rows) >= 12
    assert {(row["license"], row["compiled"]) for row in rows} == {("Apache-2.0", True)}
    assert all(row["origin"].startswith(f"warp-lang {version('warp-lang')} warp/examples/") for row in rows)
    # This kernel has a `//` of integers, which Warp 1.17 truncates.
    wrong = {"initialize_particles"} if before("1.18") else set()
    assert {row["kernel_name"] for row in rows if row["forward_check"] == "mismatch"} == wrong
    assert {row["forward_check"] for row in rows if row["kernel_name"] not in wrong} == {"passed", "not_run"}
    assert all(row["check_detail"] for row in rows if row["forward_check"] == "not_run")


def test_a_generated_kernel_with_a_real_shape_leaves_train_and_never_enters_test(first_run, stocked):
    row = next(
        row
        for row in read_rows(first_run / "data")
        if row["split"] == "train" and row["python_source"].count("@wp.") == 1
    )
    (stocked / "real.py").write_text(row["python_source"].replace(row["kernel_name"], "written_by_hand"))
    warpmill("ingest", "real.py", "--check", "none", cwd=stocked)
    assert "left 2 rows out of train" in warpmill("export", "--out", "all", cwd=stocked).stdout
    alike = [other for other in read_rows(stocked / "all") if other["structure_hash"] == row["structure_hash"]]
    assert sorted(other["split"] for other in alike) == ["real", "real"]
    assert "is left out of `train` (2 rows here)" in (stocked / "all" / "README.md").read_text()


USER = """
import pathlib, sys
import warp as wp
import warpmill
from library import kernels

wp.config.kernel_cache_dir = "own-cache"
def state():
    return dict(vars(wp.config)), dict(kernels.aliases.module.options), set(wp._src.context.user_modules)
before = state()
live = warpmill.extract_ir(kernels.aliases, "cuda")
assert "aliases_cuda_kernel_backward" in live.backward and "struct Body" in live.prelude
assert warpmill.extract_ir(kernels.options, "cpu").backward is None
text = pathlib.Path("generated.py").read_text()
import generated
kernel = next(value for value in vars(generated).values() if isinstance(value, wp.Kernel))
before[2].add("generated")
assert warpmill.extract_ir(kernel, "cpu") == warpmill.extract_ir("\\ufeff" + text.replace("\\n", "\\r\\n"), "cpu")
assert state() == before and not pathlib.Path("own-cache").exists()
print(warpmill.extract_ir(text, "cpu").forward, end="")
"""


def test_extract_ir_leaves_the_callers_warp_alone(tmp_path, first_rows):
    shutil.copytree(CASES / "library", tmp_path / "library")
    kernel = generated(1, first=13, size=SHORT[1])[0]
    (tmp_path / "generated.py").write_text(kernel.source)
    done = subprocess.run([sys.executable, "-c", USER], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout == next(row["ir_forward"] for row in first_rows if row["id"] == kernel.id)


@pytest.mark.fast
def test_extract_ir_takes_text_as_it_is_whatever_coding_it_declares():
    source = SOUND.replace("y[i] =", 'wp.printf("é")\n    y[i] =')
    assert extract_ir(f"# coding: latin-1\n{source}", "cpu") == extract_ir(source, "cpu")


@pytest.mark.fast
@pytest.mark.parametrize(
    ("source", "target", "cause"), [("x = 1", "cpu", "found 0"), ("def (", "cpu", "SyntaxError"), (SOUND, "tpu", "tpu")]
)
def test_extract_ir_says_what_is_wrong(source, target, cause):
    with pytest.raises(WarpmillError, match=cause):
        extract_ir(source, target)
