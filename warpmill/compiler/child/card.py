"""The card of a process that launches: making its context, and naming the trouble when something fails on it."""

import warp as wp

from warpmill.compiler.child import driver
from warpmill.compiler.child.arena import Arena
from warpmill.compiler.child.warp_private.cards import HungError, last_error, last_error_code, synchronize
from warpmill.compiler.launch import Launch
from warpmill.compiler.protocol import Gpu, Trouble

# The parent shows such a process one card.
DEVICE = "cuda:0"
_OUT_OF_MEMORY = 2
# CUDA's errors that no kernel can cause. 999, an unknown error, is left to the canary.
_BROKEN = {
    *(3, 34, 35, 803, 804),  # The driver is missing, too old, or not the one that Linux has loaded.
    *(46, 100, 101, 102, 802),  # The card is busy, gone, unlicensed or not ready.
    *(214, 220),  # Its memory or its NVLink has an error that cannot be corrected.
    *range(805, 811),  # The server of the Multi-Process Service has failed, or has no place left.
}


class _NotPlacedError(RuntimeError):
    """A launch's arrays or geometry could not be put on the card, so its kernel has not even run."""


def visible_cards() -> tuple[Gpu, ...]:
    """Describe the cards that Warp has found, without making a context on any."""
    return tuple(
        Gpu(name=device.name, arch=device.arch, uuid=device.uuid, is_exclusive=driver.is_exclusive(device.ordinal))
        for device in wp.get_cuda_devices()
    )


def why_no_cards() -> str | None:
    """Say what is wrong with the driver, if that is why Warp has found no card."""
    toolkit = wp.get_cuda_toolkit_version()
    return driver.why_unusable(toolkit[0]) if toolkit and not wp.get_cuda_devices() else None


def make_context() -> None:
    """Make a context and use the card's memory. Raise RuntimeError, with the driver's reason, if that fails."""
    if not wp.get_cuda_devices():
        raise RuntimeError(why_no_cards() or "CUDA no longer finds it")
    try:
        wp.zeros(1, device=DEVICE).numpy()
    except RuntimeError as error:
        raise RuntimeError(last_error() or str(error)) from None


def free_mb() -> int:
    """Measure the free memory of the card on which this process has a context. Return 0 if it has none."""
    return sum(int(device.free_memory) >> 20 for device in wp.get_cuda_devices() if device.has_context)


def arena_on_card(launch: Launch) -> Arena:
    """Put a launch's memory on the card. Warp builds some geometry without minding an allocation that fails."""
    device = wp.get_device(DEVICE)
    try:
        arena = Arena(launch, device)
        synchronize(device)
    except RuntimeError as error:
        raise _NotPlacedError(last_error() or str(error)) from None
    if last_error_code() == _OUT_OF_MEMORY:
        raise _NotPlacedError(last_error())
    return arena


def trouble_of(error: BaseException) -> Trouble | None:
    """Name what went wrong on the card, by the driver's status and never by any text that a kernel could print."""
    if isinstance(error, HungError):
        return Trouble.HUNG
    if (code := last_error_code()) in _BROKEN:
        return Trouble.BROKEN
    return Trouble.NO_ROOM if code == _OUT_OF_MEMORY or isinstance(error, _NotPlacedError) else None
