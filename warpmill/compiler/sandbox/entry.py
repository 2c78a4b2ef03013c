"""Entering the sandbox, and finding out whether this machine has one."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path

from warpmill.compiler.sandbox import access
from warpmill.compiler.sandbox.access import Right
from warpmill.errors import WarpmillError

# The limit on all of a sandbox's files together, which its parent enforces. Precompiled headers take half of it.
SCRATCH_LIMIT_MB = 512
# NVRTC's precompiled header takes 76 MB.
_MAX_FILE_BYTES = 200 << 20
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER, _PR_SET_NO_NEW_PRIVS = 1, 36, 38
WITHOUT_SANDBOX = "Give --no-sandbox only if you trust the code as you would your own"
_NEEDS = "it needs libseccomp, and Linux 5.13 or newer with Landlock enabled"


def _set_process_option(option: int, value: int) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "prctl failed")


def limit_resources(address_space: int | None = None) -> None:
    """Limit this process's files and memory, and have it killed when its parent ends."""
    _set_process_option(_PR_SET_PDEATHSIG, signal.SIGKILL)
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: _MAX_FILE_BYTES, resource.RLIMIT_AS: address_space}
    for kind, limit in limits.items():
        ceiling = resource.getrlimit(kind)[1]
        if limit is not None and (ceiling == resource.RLIM_INFINITY or limit < ceiling):
            resource.setrlimit(kind, (limit, limit))


def load_sandbox(hidden: tuple[Path, ...]) -> None:
    """Do the slow part of `enter_sandbox` now, so that the children of a later fork need not."""
    import_module("warpmill.compiler.sandbox.syscalls")
    access.common_rights(hidden)


def enter_sandbox(
    writable: Sequence[Path],
    *,
    hidden: tuple[Path, ...] = (),
    programs: Sequence[Path] = (),
    start_gpu: Callable[[], None] | None = None,
) -> None:
    """Confine this process for good. It may write only in `writable`, and start processes only if it has `programs`.

    `start_gpu` makes a CUDA context. It is called once files are limited, so that the driver's threads are limited too,
    and before system calls are, since the driver needs many more to start than to run.
    """
    # Imported here, because the import fails on a machine without libseccomp.
    from warpmill.compiler.sandbox import syscalls

    if len(os.listdir("/proc/self/task")) > 1:  # noqa: PTH208
        raise OSError("the process has a second thread, which would stay outside the sandbox")
    _set_process_option(_PR_SET_NO_NEW_PRIVS, 1)
    # Adopt orphaned descendants, so that the parent still finds them when it measures this process.
    _set_process_option(_PR_SET_CHILD_SUBREAPER, 1)
    rights = [(folder, Right.WRITE) for folder in writable]
    rights += [(program, Right.READ_FILE | Right.EXECUTE) for program in programs]
    access.restrict_files([*access.common_rights(hidden), *rights, *(access.gpu_rights() if start_gpu else ())])
    if start_gpu:
        start_gpu()
    syscalls.restrict(may_start_processes=bool(programs), has_gpu=start_gpu is not None)


@cache
def why_no_sandbox() -> str | None:
    """Try the sandbox in a new process. Return None if it works, and otherwise the reason."""
    command = [sys.executable, "-P", "-m", __name__]
    trial = subprocess.run(command, capture_output=True, text=True, env=access.environment(Path("/")), check=False)
    if trial.returncode == 0:
        return None
    reason = trial.stderr.strip().rpartition("\n")[2].rpartition("Error: ")[2] or "a trial of it was killed"
    return f"the sandbox does not work here: {reason}; {_NEEDS}"


def require_sandbox(advice: str) -> None:
    """Raise an error that ends with `advice`, unless this machine has the sandbox."""
    if reason := why_no_sandbox():
        raise WarpmillError(f"{reason}. {advice}")


if __name__ == "__main__":
    enter_sandbox(())
