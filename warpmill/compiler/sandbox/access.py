"""What sandboxed code is given: Python, the system's libraries, and none of our environment's secrets."""

import os
import site
import sys
import sysconfig
from collections.abc import Collection, Iterator
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from warpmill.compiler.sandbox.landlock import Right

_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/dev/urandom")
# Of /proc and /sys only what describes the machine. Another process's command line may hold a password.
_HARDWARE = ("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu")
_FOR_A_GPU = ("/sys", "/proc/driver", "/proc/devices", "/proc/modules", "/proc/sys/vm", "/usr/local/nvidia")
_PACKAGES = ("warp-lang", "numpy", "pydantic", "ziglang", "nvidia-cuda-nvrtc")


def _search_path(variable: str) -> list[str]:
    return [os.path.abspath(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]  # noqa: PTH100


def environment(folder: Path) -> dict[str, str]:
    """The variables for a process that will enter the sandbox: only those that Python needs to start and import."""
    variables = {name: os.pathsep.join(_search_path(name)) for name in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    variables["PYTHONHOME"] = os.environ.get("PYTHONHOME", "")
    variables["PYTHONUSERBASE"] = site.getuserbase() if site.ENABLE_USER_SITE else ""
    # Its own home, and no bytecode, which it could not write.
    variables |= {"HOME": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    return {name: value for name, value in variables.items() if value}


def _python_paths() -> list[Path]:
    """List Python's own folders one by one, since a checkout or an environment around them may hold secrets."""
    paths = [Path(sys.base_prefix, "lib"), Path(__file__).resolve().parents[2]]
    paths += [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    paths += map(Path, site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE))
    # Wherever they were installed, as by `pip install --target`.
    paths += [Path(str(found.locate_file(""))) for name in _PACKAGES for found in distributions(name=name)]
    return paths + [path for folder in _search_path("LD_LIBRARY_PATH") for path in Path(folder).glob("*.so*")]


def _readable_without(path: Path, hidden: Collection[Path]) -> Iterator[tuple[Path, Right]]:
    """Landlock can only grant, so a folder with something to hide is granted entry by entry."""
    if not any(secret.is_relative_to(path) for secret in hidden):
        yield path, Right.READ
    elif path not in hidden and path.is_dir():
        yield path, Right.READ_DIR
        for entry in path.iterdir():
            yield from () if entry.is_symlink() else _readable_without(entry, hidden)


@cache
def common_rights(hidden: tuple[Path, ...]) -> list[tuple[Path, Right]]:
    """What every sandbox may use. The `hidden` paths stay unreadable even if they lie among Python's files."""
    readable = dict.fromkeys(path.resolve() for path in (*map(Path, _SYSTEM + _HARDWARE), *_python_paths()))
    secrets = [path.resolve() for path in hidden]
    rights = [rule for path in readable for rule in _readable_without(path, secrets)]
    return [*rights, (Path(os.devnull), Right.READ_FILE | Right.WRITE_FILE)]


def gpu_rights() -> list[tuple[Path, Right]]:
    """What NVIDIA's driver needs besides. It does not start unless it can name its threads in /proc."""
    writable = (*Path("/dev").glob("nvidia*"), Path("/dev/dxg"), Path("/proc/self"))
    return [(Path(path), Right.READ) for path in _FOR_A_GPU] + [
        (path, Right.READ | Right.WRITE_FILE) for path in writable
    ]
