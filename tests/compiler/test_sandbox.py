"""What code in the sandbox can and cannot do, and what becomes of a kernel that tries."""

import json
import socket
import subprocess
import sys

import pytest

from tests.support.commands import environment
from tests.support.kernels import checked, generated, kernel_source
from warpmill.compiler.process import CompilerProcess
from warpmill.system.settings import Settings

pytestmark = pytest.mark.usefixtures("sandbox")

# Tries each statement in a child of its own, and prints those that worked.
TRY_EACH = """
import ctypes, fcntl, json, os, resource, signal, socket, sys, threading
from pathlib import Path
from warpmill.compiler.sandbox.entry import enter_sandbox

worked = []
for statement in json.loads(sys.argv[2]):
    if (child := os.fork()) == 0:
        if sys.argv[1] == "inside":
            enter_sandbox([Path("own")], hidden=(Path("libraries/hidden.so"),))
        try:
            exec(statement)
        except OSError:
            os._exit(1)
        os._exit(0)
    worked += [statement] * (os.waitpid(child, 0)[1] == 0)
print(json.dumps(worked))
"""
ALLOWED = (
    "open('own/file', 'w').write('mine'); os.mkdir('own/folder'); os.remove('own/file'); os.rmdir('own/folder')",
    "import decimal, sqlite3",
    # NVIDIA's library for tile algebra compiles nothing without this.
    "fcntl.flock(open('own/lock', 'w'), fcntl.LOCK_EX)",
    "open('libraries/needed.so').read()",
    "thread = threading.Thread(target=int); thread.start(); thread.join()",
)
FORBIDDEN = (
    "open('secret').read()",
    "os.listdir('.')",
    "open('libraries/notes.txt').read()",
    "open('libraries/hidden.so').read()",
    "open('new', 'w')",
    "open('libraries/needed.so', 'a')",
    "os.truncate('secret', 1)",
    "os.open('libraries/needed.so', os.O_RDONLY | os.O_TRUNC)",
    "os.chmod('secret', 0o644)",
    "os.fchmod(os.open('libraries/needed.so', os.O_RDONLY), 0o644)",
    "os.utime('secret')",
    "os.link('secret', 'own/link')",
    "os.symlink('../secret', 'own/symlink')",
    "os.mkdir('own/unreadable', 0o300); os.rmdir('own/unreadable')",
    "os.rename('secret', 'own/secret')",
    "open(f'/proc/{os.getppid()}/environ').read()",
    "open(f'/proc/{os.getppid()}/cmdline').read()",
    "os.kill(os.getppid(), signal.SIGCONT)",
    "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, os.getppid())",
    "resource.prlimit(os.getppid(), resource.RLIMIT_CORE, (0, 0))",
    "os.setsid()",
    "os.fork() or os._exit(0)",
    "os.execv('/bin/true', ['true'])",
    "socket.socket(socket.AF_INET, socket.SOCK_DGRAM)",
    "socket.socket(socket.AF_UNIX).connect('socket')",
)


@pytest.mark.fast
def test_the_sandbox_forbids_what_the_same_user_can_do_outside_it(tmp_path):
    for name in ("own", "libraries"):
        (tmp_path / name).mkdir()
    for name in ("secret", "libraries/needed.so", "libraries/hidden.so", "libraries/notes.txt"):
        (tmp_path / name).write_text("text")
    env = environment(LD_LIBRARY_PATH=tmp_path / "libraries")
    with socket.create_server(("127.0.0.1", 0)) as server, socket.socket(socket.AF_UNIX) as local:
        local.bind(str(tmp_path / "socket"))
        local.listen()
        statements = [*ALLOWED, *FORBIDDEN, f"socket.create_connection({server.getsockname()})"]

        def working(where):
            command = [sys.executable, "-c", TRY_EACH, where, json.dumps(statements)]
            return json.loads(subprocess.check_output(command, cwd=tmp_path, env=env))

        assert working("inside") == list(ALLOWED)
        assert working("outside") == statements


@pytest.mark.fast
def test_a_python_that_needs_a_library_path_has_the_sandbox(tmp_path):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" = {tmp_path} ] && exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    script = f"import sys, warpmill.compiler.sandbox.entry as e; sys.executable = '{python}'; print(e.why_no_sandbox())"
    said = subprocess.check_output([sys.executable, "-c", script], env=environment(LD_LIBRARY_PATH=tmp_path))
    assert said == b"None\n"


def test_a_kernel_that_reaches_out_fails_alone_and_brings_nothing_back(tmp_path, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "hunter2")
    (secret := tmp_path / "secret").write_text("hunter2")
    pickled = f"cos\nmkdir\n(V{tmp_path / 'unpickled'}\ntR.".encode()
    attempts = {
        "raise ValueError(os.environ['PGPASSWORD'])": "KeyError: PGPASSWORD",
        f"raise ValueError(open('{secret}').read())": "Permission denied",
        f"os.write(int(sys.argv[1]), {len(pickled).to_bytes(4) + pickled})": "malformed reply",
        # Or else its chunk would be handed back for ever.
        "os.kill(os.getpid(), 9)": "not implemented",
        "[open(str(n), 'wb').write(b'x' * 2**27) for n in range(5)]; time.sleep(9)": "wrote more than 512 MB",
    }
    sources = [kernel_source("x: wp.array[float]", before=f"import os, sys, time\n{line}") for line in attempts]
    snippet = f'@wp.func_native("""\n#include "{secret}"\n""")\ndef raw(a: float) -> float: ...'
    sources.append(kernel_source("x: wp.array[float]", "x[i] = raw(x[i])", before=snippet))
    with CompilerProcess(Settings(scratch_dir=tmp_path / "scratch"), sandboxed=True) as compiler:
        *failures, sound = checked(compiler, [*sources, *generated(1, size="small")])
    for failure, said in zip(failures, (*attempts.values(), "Permission denied"), strict=True):
        assert said in failure.message and "hunter2" not in failure.message
    assert (sound.forward_check, sound.optimized) == ("passed", False)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["scratch", "secret"]
