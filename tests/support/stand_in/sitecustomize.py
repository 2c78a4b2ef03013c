"""With this folder on PYTHONPATH, Warp takes from the stand-in driver those of its functions that driver.c has."""

import ctypes

_own_function = ctypes.CDLL.__getitem__


def _function(library, name):
    own = _own_function(library, name)
    if not str(library._name).endswith("/warp.so"):
        return own
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        replacement = _own_function(driver, name)
    except (OSError, AttributeError):
        return own
    if name == "wp_get_error_string":
        ctypes.c_void_p.in_dll(driver, "warps_error").value = ctypes.cast(own, ctypes.c_void_p).value
    return replacement


ctypes.CDLL.__getitem__ = _function
