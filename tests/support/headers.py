"""Precompiles Warp's headers once for a whole test run, where hundreds of compiler processes would each take seconds.

A process in the sandbox still makes its own, and so does one for which a test sets PYTHONPATH.
"""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from warpmill.compiler.isolation import pass_canary
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Build
from warpmill.records.targets import NATIVE
from warpmill.system.scratch import HEADER_FOLDER
from warpmill.system.settings import Settings


@contextmanager
def shared_headers():
    """Make the headers, and have every Python that starts meanwhile run with_headers/sitecustomize.py."""
    with (
        tempfile.TemporaryDirectory(prefix="warpmill-headers-") as folder,
        CompilerProcess(Settings(scratch_dir=folder)) as compiler,
        pytest.MonkeyPatch.context() as patch,
    ):
        for optimize in (False, True):
            pass_canary(compiler, Build(backend=NATIVE, optimize=optimize))
        compiler.stop()
        (made,) = Path(folder).glob(f"*/{HEADER_FOLDER}")
        patch.setenv("SHARED_HEADERS", str(made))
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("with_headers")), prepend=os.pathsep)
        yield
