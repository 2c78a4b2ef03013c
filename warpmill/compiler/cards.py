"""What all users of a card share: taking turns on it, and telling its faults from a kernel's."""

import fcntl
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from warpmill.compiler.protocol import Gpu, MachineError, Trouble

# The time limit of one launch, which should take a millisecond.
LAUNCH_SECONDS = 4.0
# Far more than any sound kernel's launch takes. With less than this free, running out of memory is the card's fault.
ROOM_MB = 1024
# A turn takes seconds, so a wait this long means that its holder is frozen.
_WAIT_SECONDS = 600.0
_POLL_SECONDS = 0.01
_PLACE_IN_WARP = re.compile(r" \(in function [^)]*\)")


class CardError(MachineError):
    """One card is at fault. Other cards, and the host, may still work."""


def card_error(index: int, card: Gpu | None, reason: str) -> CardError:
    """Make the error for a card. It quotes the reason's first line, and CUDA's last error or else the last line."""
    lines = _PLACE_IN_WARP.sub("", reason).strip().splitlines()
    quoted = [line for line in lines if "CUDA error" in line] or lines
    said = "; ".join(dict.fromkeys(lines[:1] + quoted[-1:]))[:500]
    name = f"GPU {index} ({card.name})" if card else f"GPU {index}"
    return CardError(f"{name} cannot be used: {said}; check `nvidia-smi`, or give --no-device to run CUDA on the host")


def blame_card(trouble: Trouble | None, message: str, free_mb: int) -> None:
    """Raise MachineError if no kernel is to blame. `free_mb` was measured before any kernel was loaded."""
    if trouble is Trouble.BROKEN:
        raise MachineError(message)
    if trouble is Trouble.NO_ROOM and free_mb < ROOM_MB:
        raise MachineError(f"only {free_mb} MB of its memory are free\n{message}")


def _open_lock(path: Path) -> int:
    """Open a lock file, which any user may lock. In /tmp Linux refuses O_CREAT for a file that another user owns."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    os.fchmod(descriptor, 0o444)
    return descriptor


def _wait_for(descriptor: int, mode: int) -> None:
    for _ in range(int(_WAIT_SECONDS / _POLL_SECONDS)):
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_POLL_SECONDS)
        else:
            return
    raise MachineError(f"another process of warpmill has held it for {_WAIT_SECONDS:g} seconds")


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = _open_lock(path)
    except OSError as error:
        raise MachineError(f"its lock cannot be opened: {error}") from None
    try:
        _wait_for(descriptor, mode)
        yield
    finally:
        # Closing would not be enough if this process has forked meanwhile.
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


@contextmanager
def turn_on(card: Gpu, folder: Path, alone: bool) -> Iterator[None]:
    """Wait for the right to hold a context on the card, among all processes that have this scratch folder.

    They share the card, unless it is in exclusive mode or one of them wants it `alone`.
    """
    mode = fcntl.LOCK_EX if alone or card.is_exclusive else fcntl.LOCK_SH
    with ExitStack() as held:
        # Whoever waits for the card holds the gate, so that a stream of sharers cannot keep it waiting for ever.
        with _locked(folder / f"warpmill-{card.uuid}.gate", fcntl.LOCK_EX):
            held.enter_context(_locked(folder / f"warpmill-{card.uuid}.lock", mode))
        yield
