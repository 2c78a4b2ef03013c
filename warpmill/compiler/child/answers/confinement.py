"""Limits that a process puts on itself before it touches a model's code. They cannot be lifted again."""

import ctypes
import errno
import resource

import pyseccomp as seccomp

_PR_SET_DUMPABLE, _CLONE_THREAD = 4, 0x10000
# The last two because their memory is counted against no limit here.
_DENIED = ("fork", "vfork", "memfd_create", "shmget")
# NVRTC's precompiled header takes 76 MB.
_MAX_FILE_BYTES = 200 << 20


def forbid_inspection() -> None:
    """Keep other processes of the same user out of this one's memory and descriptors."""
    if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
        raise OSError(ctypes.get_errno(), "prctl failed")


def confine(address_space: int | None) -> None:
    """No new processes, so that limits on this one are limits on the answer; RLIMIT_NPROC does not bind root."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (_MAX_FILE_BYTES, _MAX_FILE_BYTES))
    if address_space is not None:
        resource.setrlimit(resource.RLIMIT_AS, (address_space, address_space))
    rules, deny = seccomp.SyscallFilter(seccomp.ALLOW), seccomp.ERRNO(errno.EPERM)
    for name in _DENIED:
        rules.add_rule(deny, name)
    rules.add_rule(deny, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, 0))
    # A filter cannot read clone3's flags. Told that it does not exist, libc starts threads with clone.
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    rules.set_attr(seccomp.Attr.ACT_BADARCH, deny)
    rules.load()
