"""Finding the GPUs that Warp can use, without loading CUDA into this process."""

import ctypes

from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Gpu
from warpmill.errors import UsageError, WarpmillError
from warpmill.records.targets import ARCHS
from warpmill.system.settings import Settings

NEEDS = "Warp needs an NVIDIA driver of release 580 or newer and a card of compute capability 7.5 or newer"


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def usable_gpus(settings: Settings) -> dict[int, Gpu]:
    """Return the cards that Warp can compile for, by their CUDA index."""
    if not _has_driver():
        return {}
    with CompilerProcess(settings, every_gpu=True) as compiler:
        return {index: gpu for index, gpu in enumerate(compiler.platform.gpus) if gpu.arch >= min(ARCHS)}


def choose_gpus(settings: Settings, device: str | None, required: bool) -> dict[int, Gpu]:
    """Return the cards that `device` lists, as in `0`, `cuda:1` or `0,2`. Without a list, return every usable one."""
    numbers = [] if device is None else [part.strip().removeprefix("cuda:") for part in device.split(",")]
    if not all(number.isdecimal() for number in numbers):
        raise UsageError(f"bad device {device!r}: give a card's number, such as 0 or cuda:0")
    gpus = usable_gpus(settings)
    if not gpus and (required or numbers):
        cause = "no usable card was found" if _has_driver() else "there is no NVIDIA driver"
        raise WarpmillError(f"no GPU: {cause}. {NEEDS}. With --no-device, CUDA is compiled and run on the host")
    for number in numbers:
        if int(number) not in gpus:
            raise WarpmillError(f"there is no usable GPU {number}; this machine has {', '.join(map(str, gpus))}")
    return {int(number): gpus[int(number)] for number in numbers} or gpus
