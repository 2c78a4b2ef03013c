"""Machines unlike the developer's: containers, quotas, read-only disks, installs in a home folder."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from deploy.local.servers import free_port
from tests.support.commands import WARPMILL, environment, file_bytes, read_rows, wait_until
from warpmill import prompts

pytestmark = pytest.mark.skipif(shutil.which("bwrap") is None, reason="bubblewrap stands in for containers here")
CONTAINER = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/"]


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"cpu.max": "50000 100000"}),
        ("0::/team/job", {"team/cpu.max": "100000 100000", "team/job/cpu.max": "max 100000"}),
        ("3:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"}),
        ("3:cpu,cpuacct:/team/job", {f"cpu,cpuacct/team/cpu.cfs_{name}_us": "100000" for name in ("quota", "period")}),
    ],
)
def test_the_core_count_follows_quotas(tmp_path, membership, files):
    if len(os.sched_getaffinity(0)) == 1:
        pytest.skip("on one core, a quota of one shows nothing")
    for name, text in {
        "proc/self/cgroup": membership,
        **{f"cgroup/{name}": text for name, text in files.items()},
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    mounts = ["--bind", tmp_path / "proc", "/proc", "--bind", tmp_path / "cgroup", "/sys/fs/cgroup"]
    script = "from warpmill.system.usage import cores; print(cores())"
    assert subprocess.check_output([*CONTAINER, *mounts, sys.executable, "-c", script]) == b"1\n"


@pytest.mark.parametrize("command", ["flower", "metrics"])
def test_a_server_stops_on_sigterm_as_process_1(fleet, command):
    with (log := fleet.folder / "log").open("w") as output:
        arguments = [*CONTAINER, "--unshare-pid", "--as-pid-1", *WARPMILL, command, "--port", str(free_port())]
        container = subprocess.Popen(arguments, env=fleet.env, stdout=output, stderr=output)
    wait_until(lambda: "serving" in log.read_text())
    (server,) = fleet.children(container.pid)
    os.kill(server, signal.SIGTERM)
    assert container.wait(30) == 0


def test_a_read_only_file_is_exported_and_not_written(stocked, first_run, tmp_path_factory):
    def command(*args):
        read_only = [*CONTAINER, "--ro-bind", stocked, stocked, "--chdir", stocked]
        return subprocess.run([*read_only, *WARPMILL, *args], env=environment(), capture_output=True, text=True)

    out = tmp_path_factory.mktemp("elsewhere")
    assert command("export", "--job", "1", "--out", out).returncode == 0
    assert file_bytes(out) == file_bytes(first_run / "data")
    assert command("retry", "1").stderr == "error: database warpmill.db is read-only, or its folder is\n"


def scored(folder, asked, *python, **variables):
    """The verdicts on two right answers, one for each target."""
    rows = [row for row in read_rows(asked) if row["kernel_name"] == "scale_add"]
    answers = [{"task": "forward", "completion": prompts.answer(row, "forward")} | row for row in rows]
    (folder / "answers.jsonl").write_text("\n".join(map(json.dumps, answers)))
    command = [*python, "-m", "warpmill", "eval", "answers.jsonl", "--dataset", asked, "--json", "--jobs", "1"]
    scores = json.loads(subprocess.check_output(command, cwd=folder, env=environment(**variables)))
    return [result["verdict"] for result in scores["results"]]


def test_eval_works_in_a_bare_container_from_an_install_in_the_home_folder(sandbox, tmp_path, asked):
    """It has no privileges, cannot make namespaces, and has Ubuntu's ldconfig, which is a shell script."""
    packages = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": tmp_path / ".local"}))
    packages.parent.mkdir(parents=True)
    packages.symlink_to(sysconfig.get_path("purelib"))
    script = tmp_path / "ldconfig"
    script.write_text(f'#!/bin/sh\nexec {shutil.copy("/sbin/ldconfig", tmp_path / "ldconfig.real")} "$@"\n')
    script.chmod(0o755)
    bare = ["--unshare-user", "--disable-userns", "--uid", "10001", "--cap-drop", "ALL"]
    container = [*CONTAINER, *bare, "--ro-bind", script, Path("/sbin/ldconfig").resolve()]
    assert scored(tmp_path, asked, *container, sys._base_executable, HOME=tmp_path) == ["passed"] * 2
