"""The Clang in Zig's wheel. Warp's own is built for size, and takes twice as long over the same code."""

import signal
import subprocess
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from warpmill.compiler.child.warp_private.binaries import HEADER_FOLDER

_PROGRAM = "ziglang/zig"
# What Warp gives its own. The one difference is the small code model, under which calls are cheaper to emit.
# GlobalISel would be a little faster, but is experimental on x86-64, so it could fail sound kernels.
_FLAGS = (
    "-cc1 -triple x86_64-unknown-linux-gnu -target-feature +f16c -mrelocation-model pic -pic-level 2"
    " -std=c++17 -fms-extensions -fdeclspec -DNDEBUG -O0 -disable-free"
)


@cache
def programs() -> list[Path]:
    """Zig's program, or nothing on an architecture for which it is not installed."""
    return [Path(str(found.locate_file(_PROGRAM))) for found in distributions(name="ziglang")][:1]


def _run(flags: str, *arguments: str | Path) -> None:
    (program,) = programs()
    status = subprocess.run([program, *_FLAGS.split(), *flags.split(), "-I", HEADER_FOLDER, *arguments]).returncode
    if status == -signal.SIGKILL:
        raise OSError("Clang was killed by SIGKILL")
    if status:
        raise RuntimeError(f"Clang crashed with {signal.Signals(-status).name}" if status < 0 else "Clang refused it")


def precompile(header: Path, flags: str) -> None:
    _run(flags, "-emit-pch", "-o", header.with_suffix(".pch"), "-x", "c++-header", header)


def compile_cpp(source: Path, output: Path, flags: str) -> None:
    _run(flags, "-emit-obj", "-o", output, source)
