"""`warpmill.extract_ir`: the generated code of one kernel, for callers in Python."""

import atexit
import os
import threading
from functools import cache
from typing import Any

from warpmill.compiler.ir import Ir
from warpmill.compiler.isolation import answer_each
from warpmill.compiler.process import CompilerProcess
from warpmill.compiler.protocol import Fault, Generate
from warpmill.errors import WarpmillError
from warpmill.records.targets import target_named
from warpmill.system.settings import load_settings
from warpmill.system.text import plain

_lock = threading.Lock()


@cache
def _compiler(_process: int) -> CompilerProcess:
    """Start one compiler for each process id, and keep it, so that only the first call waits for Warp to start."""
    compiler = CompilerProcess(load_settings())
    atexit.register(lambda: compiler.close() if os.getpid() == _process else None)
    return compiler


def extract_ir(kernel_or_source: Any, target: str) -> Ir:
    """Return the canonical IR of a live `wp.Kernel`, or of a module's text with one kernel, for `cpu` or `cuda`.

    The result has the strings `prelude`, `forward` and `backward`; the last is None if Warp emits no backward pass.
    Warp runs in another process, so the caller's settings, modules and cache are left alone. A source is executed.
    """
    request = Generate(target=target_named(target))
    if isinstance(kernel_or_source, str):
        source = plain(kernel_or_source)
    else:
        from warpmill.ingest.child.lifting.module import lift_unverified

        source = lift_unverified(kernel_or_source)
    with _lock:
        answer = answer_each(_compiler(os.getpid()), request, [source])[0]
    if isinstance(answer, Fault):
        raise WarpmillError(f"Warp could not generate the kernel: {answer.message}")
    return answer.ir
