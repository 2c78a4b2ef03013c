"""Stand-in cards, whose faults a test chooses. They show how faults are handled, and nothing of a real card's work."""

import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from tests.support.kernels import kernel_source
from warpmill.compiler.canary import standalone_canary
from warpmill.records.targets import CUDA

SOURCES = Path(__file__).with_name("stand_in")
# A sound card, as driver.c's `struct card` has it.
FIELDS = {"version": 13000, "arch": 90, "exclusive": 0, "free_mb": 70_000}
FIELDS |= dict.fromkeys(("init", "context", "allocate", "launch", "miscalculates"), 0)
OUT_OF_MEMORY, BUSY, ECC_ERROR, UNKNOWN_ERROR = 2, 46, 214, 999
# The sizes of blocks with which a kernel misbehaves there.
HANGS, CRASHES, GREEDY, LIES = 13, 17, 19, 23
# The one computation that a stand-in card can do, which is the canary's.
STANDALONE = standalone_canary(CUDA).text


def kernel_in_blocks_of(size):
    params, decorator = "x: wp.array[float], y: wp.array[float]", f"@wp.kernel(launch_bounds={size})"
    return kernel_source(params, "y[i] = wp.sin(x[i]) * x[i]", decorator=decorator)


def build_driver(folder):
    if not shutil.which("gcc"):
        pytest.skip("no gcc was found; on Debian: apt-get install gcc")
    options = ("-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1")
    subprocess.run(["gcc", *options, SOURCES / "driver.c", "-lm", "-ldl"], check=True)
    return folder / "libcuda.so.1"


class StandIn:
    """A driver in a folder of its own, with one sound card to begin with."""

    def __init__(self, library, folder):
        folder.mkdir()
        self.library = Path(shutil.copy(library, folder))
        # Warp looks for this name first, and must not find a real driver.
        (folder / "libcuda.so").symlink_to(self.library.name)
        python_path = os.pathsep.join(filter(None, (str(SOURCES), os.environ.get("PYTHONPATH"))))
        self.variables = {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": python_path}
        self.set(0)

    def file_of(self, number):
        return self.library.with_name(f"{self.library.name}.card{number}")

    def set(self, number, **state):
        """Make a card sound but for this state. Its file is written in place, since contexts are locks on it."""
        self.file_of(number).touch()
        with self.file_of(number).open("r+b") as file:
            file.write(struct.pack(f"{len(FIELDS)}i", *(FIELDS | state).values()))
