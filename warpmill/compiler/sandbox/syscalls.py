"""The system calls that sandboxed code may make. Any other fails, as if the kernel did not have it.

Landlock decides which files may be opened. This list keeps out what Landlock does not cover: the network, other
processes, and changes to a file's size, mode, owner or times that are made without opening it for writing.
"""

import errno
import fcntl
import os
import signal
import termios
from collections.abc import Iterator

import pyseccomp as seccomp

_ALWAYS = """
    read readv pread64 write writev pwrite64 lseek close close_range dup dup2 dup3 pipe pipe2 ftruncate fsync fdatasync
    stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 readlink readlinkat getdents64
    flock getcwd chdir fchdir rename renameat renameat2 unlink unlinkat rmdir
    brk mmap mremap munmap mprotect madvise msync mincore membarrier
    futex set_robust_list set_tid_address rseq arch_prctl sched_yield sched_getaffinity getcpu
    sched_get_priority_min sched_get_priority_max
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall exit exit_group
    poll ppoll select pselect6 epoll_create1 epoll_ctl epoll_wait epoll_pwait eventfd2 sendto recvfrom
    clock_gettime clock_getres clock_nanosleep nanosleep gettimeofday time times getrusage getrlimit
    getpid getppid gettid getuid geteuid getgid getegid uname sysinfo getrandom
"""
_FOR_PROCESSES = "fork vfork execve wait4 waitid"
# What NVIDIA's driver needs once it has started. In a process with a card, untrusted code runs only on the GPU.
_FOR_A_GPU = "ioctl fcntl get_mempolicy set_mempolicy mbind mlock munlock sched_getparam sched_getscheduler"
_CLONE_THREAD, _CLONE_PARENT, _NEW_NAMESPACES = 0x10000, 0x8000, 0x7E02_0000
_PR_SET_NAME, _PR_GET_NAME = 15, 16
# F_SETOWN is left out because it would signal another process.
_FCNTLS = (fcntl.F_DUPFD, fcntl.F_DUPFD_CLOEXEC, fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_SETFL)
_IOCTLS = (termios.TCGETS, termios.FIOCLEX, termios.FIONCLEX, termios.FIONBIO)
# It may send itself only the signals of a crash. SIGKILL or SIGTERM would look like a fault of the machine.
_OWN_SIGNALS = (signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)

# A call's name, and the conditions on its arguments.
_Rule = tuple[str, *tuple[seccomp.Arg, ...]]


def _equals(position: int, value: int) -> seccomp.Arg:
    return seccomp.Arg(position, seccomp.EQ, value)


def _has_bits(position: int, mask: int, bits: int) -> seccomp.Arg:
    return seccomp.Arg(position, seccomp.MASKED_EQ, mask, bits)


def _file_rules() -> Iterator[_Rule]:
    for name, flags in (("open", 1), ("openat", 2)):
        # Linux empties a file for O_TRUNC even when it is opened for reading, which is all that Landlock would see.
        yield name, _has_bits(flags, os.O_TRUNC, 0)
        yield from ((name, _has_bits(flags, os.O_ACCMODE, mode)) for mode in (os.O_WRONLY, os.O_RDWR))
    # A folder that its owner cannot read could be neither measured nor removed.
    yield from ((name, _has_bits(mode, 0o700, 0o700)) for name, mode in (("mkdir", 1), ("mkdirat", 2)))
    yield from (("fcntl", _equals(1, command)) for command in _FCNTLS)
    yield from (("ioctl", _equals(1, request)) for request in _IOCTLS)


def _process_rules(may_start_processes: bool) -> Iterator[_Rule]:
    # A filter cannot read the flags of clone3, so that one is left out, and libc then uses clone.
    thread = 0 if may_start_processes else _CLONE_THREAD
    yield "clone", _has_bits(0, thread | _CLONE_PARENT | _NEW_NAMESPACES, thread)
    yield from ((name,) for name in _FOR_PROCESSES.split() if may_start_processes)
    yield from (("tgkill", _equals(0, os.getpid()), _equals(2, number)) for number in _OWN_SIGNALS)
    yield from (("prctl", _equals(0, option)) for option in (_PR_SET_NAME, _PR_GET_NAME))
    # It may read its own limits, but not set them.
    yield "prlimit64", _equals(0, 0), _equals(2, 0)


def restrict(may_start_processes: bool, has_gpu: bool) -> None:
    """Leave all threads of this process, and all that it starts, only the listed calls."""
    allowed: list[_Rule] = [(name,) for name in (_ALWAYS + _FOR_A_GPU * has_gpu).split()]
    allowed += [*_file_rules(), *_process_rules(may_start_processes)]
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.ENOSYS))
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.ERRNO(errno.ENOSYS))
    rules.set_attr(seccomp.Attr.CTL_TSYNC, 1)
    for name, *conditions in allowed:
        # Architectures differ in the calls that they have, and an older libseccomp does not know the newest.
        if (number := seccomp.resolve_syscall(seccomp.Arch.NATIVE, name)) >= 0:
            rules.add_rule(seccomp.ALLOW, number, *conditions)
    # "Permission denied" tells the user more than "not implemented" would.
    rules.add_rule(seccomp.ERRNO(errno.EACCES), "socket")
    rules.load()
