"""The bubblewrap command line: no network, no credentials, and of the files only Python and the system's libraries."""

import os
import shutil
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterable
from importlib.metadata import distribution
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
    paths += map(Path, site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE))
    # Wherever they were installed, as by `pip install --target`.
    paths += [Path(str(distribution(name).locate_file(""))).absolute() for name in ("warp-lang", "numpy", "pydantic")]
    paths += [Path(__file__).resolve().parents[1]]
    return [str(path) for path in dict.fromkeys(paths)]


def import_environment() -> dict[str, str]:
    """What lets Python find our packages in the sandbox, which has another home and nothing else of our environment."""
    roots = map(os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    return {"PYTHONPATH": os.pathsep.join(roots), "PYTHONUSERBASE": site.getuserbase() if site.ENABLE_USER_SITE else ""}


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
