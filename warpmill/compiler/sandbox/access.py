"""The files and variables that sandboxed code gets: Python, the system's libraries, and none of our secrets.

Landlock enforces the files, and needs no privilege or namespace. Only the rights of its first version (Linux 5.13) are
used, so the sandbox is the same on every kernel. syscalls.py forbids what later versions added: truncating files,
signals, sockets and devices' ioctls.
"""

import ctypes
import os
import re
import site
import struct
import sys
import sysconfig
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from enum import IntFlag
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from stat import S_ISDIR

# Landlock's system calls, which have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_RULE_PATH_BENEATH = 1
_EVERY_RIGHT = (1 << 13) - 1

_LOADER_CACHE = "/etc/ld.so.cache"
# WSL keeps NVIDIA's driver below /usr/lib, and the NVIDIA Container Toolkit mostly mounts it there.
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", _LOADER_CACHE, "/dev/urandom")
# Only those parts of /proc and /sys that describe the machine. Another process's command line may hold a password.
_HARDWARE = ("/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu")
_FOR_A_GPU = ("/sys", "/proc/driver", "/proc/devices", "/proc/modules", "/proc/sys/vm", "/usr/local/nvidia")
_DRIVER_IN_CACHE = re.compile(rb"/[^\0]*/lib(?:cuda\.|nvidia-|dxcore\.)[^\0/]*")
_PACKAGES = ("warp-lang", "numpy", "pydantic", "ziglang", "nvidia-cuda-nvrtc")


class Right(IntFlag):
    """The rights that the sandbox may grant. The others, such as making links and devices, are never granted."""

    EXECUTE = 1 << 0
    WRITE_FILE = 1 << 1
    READ_FILE = 1 << 2
    READ_DIR = 1 << 3
    REMOVE_DIR = 1 << 4
    REMOVE_FILE = 1 << 5
    MAKE_DIR = 1 << 7
    MAKE_FILE = 1 << 8

    READ = READ_FILE | READ_DIR
    WRITE = READ | WRITE_FILE | REMOVE_DIR | REMOVE_FILE | MAKE_DIR | MAKE_FILE


_OF_FILES = Right.EXECUTE | Right.WRITE_FILE | Right.READ_FILE


def _landlock(number: int, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(f"Landlock is not available ({os.strerror(ctypes.get_errno())})")
    return result


def restrict_files(rules: Iterable[tuple[Path, Right]]) -> None:
    """Leave this thread, and all that it starts, only these rights on these paths and on what lies below them."""
    ruleset = _landlock(_CREATE_RULESET, struct.pack("=Q", _EVERY_RIGHT), 8, 0)
    for path, rights in rules:
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            # Many of the paths exist only on some systems.
            continue
        granted = rights if S_ISDIR(os.fstat(descriptor).st_mode) else rights & _OF_FILES
        _landlock(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", granted, descriptor), 0)
        # A rule holds on to an inode, and /proc makes new ones for paths that nothing keeps open.
        if not path.is_relative_to("/proc"):
            os.close(descriptor)
    _landlock(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _search_path(variable: str) -> list[str]:
    return [os.path.abspath(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]  # noqa: PTH100


def environment(folder: Path) -> dict[str, str]:
    """Return the variables for a process that will enter the sandbox: only what Python needs to start and import."""
    variables = {name: os.pathsep.join(_search_path(name)) for name in ("PYTHONPATH", "LD_LIBRARY_PATH")}
    variables["PYTHONHOME"] = os.environ.get("PYTHONHOME", "")
    variables["PYTHONUSERBASE"] = site.getuserbase() if site.ENABLE_USER_SITE else ""
    # It gets a home of its own. It could not write bytecode, so it should not try.
    variables |= {"HOME": str(folder), "PYTHONDONTWRITEBYTECODE": "1"}
    return {name: value for name, value in variables.items() if value}


def _python_paths() -> list[Path]:
    """List Python's own folders one by one, since a checkout or an environment around them may hold secrets."""
    paths = [Path(sys.base_prefix, "lib"), Path(__file__).resolve().parents[2]]
    paths += [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]
    paths += map(Path, site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE))
    # These packages may be installed elsewhere, as by `pip install --target`.
    paths += [Path(str(found.locate_file(""))) for name in _PACKAGES for found in distributions(name=name)]
    return paths + [path for folder in _search_path("LD_LIBRARY_PATH") for path in Path(folder).glob("*.so*")]


def _readable_without(path: Path, hidden: Collection[Path]) -> Iterator[tuple[Path, Right]]:
    """Grant reading of all but `hidden`. Landlock cannot deny, so a folder with a secret is granted entry by entry."""
    if not any(secret.is_relative_to(path) for secret in hidden):
        yield path, Right.READ
    elif path not in hidden and path.is_dir():
        yield path, Right.READ_DIR
        for entry in path.iterdir():
            yield from () if entry.is_symlink() else _readable_without(entry, hidden)


@cache
def common_rights(hidden: tuple[Path, ...]) -> list[tuple[Path, Right]]:
    """List the rights that every sandbox has. The `hidden` paths stay unreadable, even among Python's files."""
    readable = dict.fromkeys(path.resolve() for path in (*map(Path, _SYSTEM + _HARDWARE), *_python_paths()))
    secrets = [path.resolve() for path in hidden]
    rights = [rule for path in readable for rule in _readable_without(path, secrets)]
    return [*rights, (Path(os.devnull), Right.READ_FILE | Right.WRITE_FILE)]


def _driver_libraries() -> list[Path]:
    """List the libraries that lie beside NVIDIA's driver, wherever the loader may find it or a link to it leads.

    That may be a folder for forward compatibility, or a mount of the driver's container in Kubernetes.
    """
    found = [path for folder in _search_path("LD_LIBRARY_PATH") for path in Path(folder).glob("libcuda.so*")]
    with suppress(OSError):
        found += [Path(os.fsdecode(path)) for path in _DRIVER_IN_CACHE.findall(Path(_LOADER_CACHE).read_bytes())]
    folders = {folder for path in found for folder in (path.parent.resolve(), path.resolve().parent)}
    elsewhere = (folder for folder in folders if not any(map(folder.is_relative_to, _SYSTEM)))
    return [library for folder in elsewhere for library in folder.glob("*.so*") if library.is_file()]


def gpu_rights() -> list[tuple[Path, Right]]:
    """List the extra rights that NVIDIA's driver needs. It does not start unless it can name its threads in /proc."""
    writable = (*Path("/dev").glob("nvidia*"), Path("/dev/dxg"), Path("/proc/self"))
    readable = (*map(Path, _FOR_A_GPU), *_driver_libraries())
    return [(path, Right.READ) for path in readable] + [(path, Right.READ | Right.WRITE_FILE) for path in writable]
