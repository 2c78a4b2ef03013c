"""Landlock, with which a process gives up access to files. It needs no privilege and no namespace.

Only the rights of Landlock's first version (Linux 5.13) are used, so the sandbox is the same on every kernel.
syscalls.py forbids what later versions added: truncating files, signals, sockets and devices' ioctls.
"""

import ctypes
import os
import struct
from collections.abc import Iterable
from enum import IntFlag
from pathlib import Path
from stat import S_ISDIR

# The same on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_RULE_PATH_BENEATH = 1
_EVERY_RIGHT = (1 << 13) - 1


class Right(IntFlag):
    """The rights that are ever granted. The others, such as making links and devices, never are."""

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


def _call(number: int, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in (number, *arguments))
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*words)
    if result < 0:
        raise OSError(f"Landlock is not available ({os.strerror(ctypes.get_errno())})")
    return result


def restrict(rules: Iterable[tuple[Path, Right]]) -> None:
    """Leave this thread, and all that it starts, only these rights on these paths and what lies below them."""
    ruleset = _call(_CREATE_RULESET, struct.pack("=Q", _EVERY_RIGHT), 8, 0)
    for path, rights in rules:
        try:
            descriptor = os.open(path, os.O_PATH)
        except OSError:
            # Many of the paths exist only on some systems.
            continue
        granted = rights if S_ISDIR(os.fstat(descriptor).st_mode) else rights & _OF_FILES
        _call(_ADD_RULE, ruleset, _RULE_PATH_BENEATH, struct.pack("=Qi", granted, descriptor), 0)
        # A rule holds on to an inode, and /proc makes new ones for paths that nothing keeps open.
        if not path.is_relative_to("/proc"):
            os.close(descriptor)
    _call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
