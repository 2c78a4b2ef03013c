"""The bubblewrap command line: no network, no credentials, and of the files only Python and the system's libraries."""

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from warpmill.errors import WarpmillError

SCRATCH = "/tmp/scratch"
# Half of it holds the precompiled headers.
_SCRATCH_BYTES = 512 << 20
# ldconfig is how pyseccomp finds libseccomp.
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/sbin/ldconfig")


def _python_paths() -> list[str]:
    """Folder by folder: the one around a checkout or a virtual environment may hold datasets and passwords."""
    interpreter = Path(sys.executable)
    paths = [interpreter, interpreter.resolve(), Path(sys.prefix, "pyvenv.cfg"), Path(sys.base_prefix, "lib")]
    paths += [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    for package in ("warp", "numpy", "warpmill"):
        spec = importlib.util.find_spec(package)
        for folder in (spec and spec.submodule_search_locations) or ():
            paths += [Path(folder).resolve(), Path(folder).with_name(f"{package}.libs")]
    return [str(path) for path in dict.fromkeys(paths)]


def import_roots() -> str:
    """For PYTHONPATH, since the sandbox gets none of our environment."""
    return os.pathsep.join(
        filter(None, map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))))
    )


def wrapper(hidden: Iterable[Path], gpu: bool) -> list[str]:
    """`hidden` is covered over, should it lie within what the sandbox can see."""
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
    command += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    command += ["--size", str(_SCRATCH_BYTES), "--tmpfs", SCRATCH, "--chdir", SCRATCH]
    visible = [*_SYSTEM, *_python_paths()]
    if gpu:
        visible += ["/sys", "/usr/local/nvidia"]
        command += [
            word for device in Path("/dev").glob("nvidia*") for word in ("--dev-bind", str(device), str(device))
        ]
    command += [word for path in visible for word in ("--ro-bind-try", path, path)]
    for path in map(Path.resolve, hidden):
        if any(path.is_relative_to(folder) for folder in visible):
            command += ["--tmpfs", str(path), "--remount-ro", str(path)]
    # NVIDIA's driver does not start unless it can name its threads in /proc.
    read_only = ("/dev", "/") if gpu else ("/proc", "/dev", "/")
    return command + [word for path in read_only for word in ("--remount-ro", path)]


def require_bubblewrap(otherwise: str = "") -> None:
    if shutil.which("bwrap") is None:
        raise WarpmillError(f"answers are run under bubblewrap, which is not installed; install it{otherwise}")
    trial = subprocess.run(
        [*wrapper([], gpu=False), sys.executable, "-c", ""], capture_output=True, text=True, env={}, check=False
    )
    if trial.returncode:
        reason = trial.stderr.strip().rpartition("\n")[2]
        raise WarpmillError(
            f"bubblewrap does not work here ({reason}); it needs release 0.8 and user namespaces{otherwise}"
        )
