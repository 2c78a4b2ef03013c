"""Asks NVIDIA's driver what Warp does not say: which cards are in exclusive mode, and why Warp found no card."""

import ctypes
from typing import Any

_LIBRARY = "libcuda.so.1"
_COMPUTE_MODE, _EXCLUSIVE_MODES = 20, (1, 3)
# The toolkit's stub in place of a driver, and no card. Neither is a fault.
_NOTHING_THERE = (34, 100)
# The first driver release of each major version of CUDA.
_RELEASES = {12: 525, 13: 580}


def _call(name: str, *arguments: Any) -> int:
    """Call one of the driver's functions and return its status. It is looked up in the way that Warp does."""
    library, address = ctypes.CDLL(_LIBRARY), ctypes.c_void_p()
    if not hasattr(library, "cuGetProcAddress"):
        # A driver before CUDA 11.3.
        return int(library[name](*arguments))
    # Each of those that we call has been the same since CUDA 6.
    status = library.cuGetProcAddress(name.encode(), ctypes.byref(address), 6000, ctypes.c_uint64(0))
    function: Any = ctypes.cast(address, ctypes.CFUNCTYPE(ctypes.c_int))
    return int(status or function(*arguments))


def _number(name: str, *arguments: int) -> int:
    number = ctypes.c_int()
    _call(name, ctypes.byref(number), *arguments)
    return number.value


def _name(ordinal: int) -> str:
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), _number("cuDeviceGet", ordinal))
    return name.value.decode(errors="replace")


def is_exclusive(ordinal: int) -> bool:
    """Tell whether the card admits only one process's context at a time."""
    return _number("cuDeviceGetAttribute", _COMPUTE_MODE, _number("cuDeviceGet", ordinal)) in _EXCLUSIVE_MODES


def why_unusable(toolkit: int) -> str | None:
    """Say why a Warp that was built on this major version of CUDA found no card. Return None if there is none."""
    try:
        status = _call("cuInit", 0)
    except OSError:
        return None
    if status in _NOTHING_THERE:
        return None
    if status:
        text = ctypes.c_char_p()
        _call("cuGetErrorString", status, ctypes.byref(text))
        return f"NVIDIA's driver does not start: CUDA error {status}: {(text.value or b'unknown').decode()}"
    major, rest = divmod(_number("cuDriverGetVersion"), 1000)
    cards = ", ".join(f"GPU {n} ({_name(n)})" for n in range(_number("cuDeviceGetCount")))
    if not cards or major >= toolkit:
        return None
    return (
        f"the driver of {cards} is too old: it supports CUDA {major}.{rest // 10}, and this build of Warp needs "
        f"{toolkit}.0, from release {_RELEASES.get(toolkit, 'unknown')}. Update the driver, or from release "
        f"{_RELEASES[12]} on install Warp's +cu12 build (https://github.com/NVIDIA/warp/releases)"
    )
