"""`warpmill.extract_ir`."""

import atexit
import os
import re
import threading
from functools import cache
from typing import Any

from warpmill.errors import UsageError, WarpmillError
from warpmill.kernels.selection import DEFAULT_ARCH, TARGETS
from warpmill.settings import load_settings
from warpmill.worker.child import Child
from warpmill.worker.isolation import answer_each
from warpmill.worker.protocol import Fault, Generate, Generated, Ir

_ENCODING_LINE = re.compile(r"\A((?:[^\n]*\n)??)[ \t]*#[^\n]*coding[:=][^\n]*")
_turn = threading.Lock()


@cache
def _child(_process: int) -> Child:
    """One for each process, kept so that only the first call waits for Warp to start."""
    child = Child(load_settings())
    atexit.register(lambda: child.close() if os.getpid() == _process else None)
    return child


def extract_ir(kernel_or_source: Any, target: str) -> Ir:
    """The canonical IR of a live `wp.Kernel`, or of a module's text with one kernel, for `cpu` or `cuda`.

    The result has the strings `prelude`, `forward` and `backward`; the last is None if Warp emits no backward pass.
    Warp runs in another process, so the caller's settings, modules and cache are left alone. A source is executed.
    """
    if target not in TARGETS:
        raise UsageError(f"unknown target {target!r}; choose from {', '.join(TARGETS)}")
    if isinstance(kernel_or_source, str):
        source = _ENCODING_LINE.sub(r"\1", kernel_or_source.removeprefix("\ufeff").replace("\r\n", "\n"))
    else:
        from warpmill.worker.compiler.lifting import lift_only

        source = lift_only(kernel_or_source)
    with _turn:
        answer: Generated | Fault = answer_each(_child(os.getpid()), Generate(target, DEFAULT_ARCH), [source])[0]
    if isinstance(answer, Fault):
        raise WarpmillError(f"Warp could not generate the kernel: {answer.message}")
    return answer.ir
