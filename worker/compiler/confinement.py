"""Limits that a process puts on itself before it touches a model's code. They cannot be lifted again."""

import ctypes
import errno
import platform
import resource
import struct

_PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS, _SECCOMP_FILTER = 4, 22, 38, 2
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _FAIL = 0x7FFF0000, 0x00050000
_CLONE_THREAD, _CLONE3, _OTHER_ABI = 0x10000, 435, 0x40000000
# The kernel's code for the architecture; `clone`; and `fork`, `vfork`, `memfd_create` and `shmget`, the last two
# because their memory is counted against no limit here.
_SYSCALLS = {"x86_64": (0xC000003E, 56, (57, 58, 319, 29)), "aarch64": (0xC00000B7, 220, (279, 194))}
# NVRTC's precompiled header takes 76 MB.
_MAX_FILE_BYTES = 200 << 20


def _prctl(*args: object) -> None:
    if ctypes.CDLL(None, use_errno=True).prctl(*args, *[0] * (5 - len(args))):
        raise OSError(ctypes.get_errno(), "prctl failed")


def forbid_inspection() -> None:
    """Keep other processes of the same user out of this one's memory and descriptors."""
    _prctl(_PR_SET_DUMPABLE, 0)


def confine(address_space: int | None) -> None:
    """No new processes, so that limits on this one are limits on the answer; RLIMIT_NPROC does not bind root."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (_MAX_FILE_BYTES, _MAX_FILE_BYTES))
    if address_space is not None:
        resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))
    architecture, clone, denied = _SYSCALLS[platform.machine()]
    deny = (_RETURN, 0, 0, _FAIL | errno.EPERM)
    program = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), deny, (_LOAD, 0, 0, 0)]
    program += [(_IF_AT_LEAST, 0, 1, _OTHER_ABI), deny]
    for number in denied:
        program += [(_IF_EQUAL, 0, 1, number), deny]
    # A filter cannot read clone3's flags. Told that it does not exist, libc starts threads with clone.
    program += [(_IF_EQUAL, 0, 1, _CLONE3), (_RETURN, 0, 0, _FAIL | errno.ENOSYS)]
    program += [(_IF_EQUAL, 0, 3, clone), (_LOAD, 0, 0, 16), (_IF_ANY_BIT, 1, 0, _CLONE_THREAD), deny]
    program.append((_RETURN, 0, 0, _ALLOW))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(_PR_SET_SECCOMP, _SECCOMP_FILTER, struct.pack("HP", len(program), ctypes.addressof(code)))
