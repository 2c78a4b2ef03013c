"""Finding the GPUs that Warp can use, without loading CUDA into this process."""

import ctypes

from warpmill.compiler.isolation import pass_canary
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build, Gpu
from warpmill.errors import UsageError, WarpmillError
from warpmill.records.targets import GPU
from warpmill.system.settings import Settings

NEEDS = (
    "Warp needs an NVIDIA driver of release 580 or newer and a card of compute capability 7.5 or newer; "
    "its +cu12 build takes release 525, and older cards"
)
_ON_THE_HOST = "With --no-device, CUDA is compiled and run on the host"


def _has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def find_gpus(settings: Settings) -> tuple[dict[int, Gpu], str | None]:
    """Return the cards that Warp can compile for, by their CUDA index, and any fault of the driver."""
    if not _has_driver():
        return {}, None
    with CompilerProcess(settings, every_gpu=True) as compiler:
        found = compiler.platform
    return {index: gpu for index, gpu in enumerate(found.gpus) if gpu.arch in found.archs}, found.driver_fault


def usable_gpus(settings: Settings) -> dict[int, Gpu]:
    return find_gpus(settings)[0]


def prove_card(settings: Settings, gpu: int, sandboxed: bool = False) -> None:
    """Take the canary through a card as any kernel would go, and raise CardError if it fails there."""
    with CompilerProcess(settings, gpu, sandboxed=sandboxed) as compiler:
        pass_canary(compiler, Build(backend=GPU, arch=compiler.card.arch))


def choose_gpus(settings: Settings, device: str | None, required: bool) -> dict[int, Gpu]:
    """Return the cards that `device` lists, as in `0`, `cuda:1` or `0,2`. Without a list, return every usable one."""
    numbers = [] if device is None else [part.strip().removeprefix("cuda:") for part in device.split(",")]
    if not all(number.isdecimal() for number in numbers):
        raise UsageError(f"bad device {device!r}: give a card's number, such as 0 or cuda:0")
    gpus, driver_fault = find_gpus(settings)
    if driver_fault:
        raise WarpmillError(f"no GPU: {driver_fault}. {_ON_THE_HOST}")
    if not gpus and (required or numbers):
        cause = "no usable card was found" if _has_driver() else "there is no NVIDIA driver"
        raise WarpmillError(f"no GPU: {cause}. {NEEDS}. {_ON_THE_HOST}")
    for number in numbers:
        if int(number) not in gpus:
            raise WarpmillError(f"there is no usable GPU {number}; this machine has {', '.join(map(str, gpus))}")
    return {int(number): gpus[int(number)] for number in numbers} or gpus
