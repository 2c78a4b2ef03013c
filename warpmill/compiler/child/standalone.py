"""Bundles standalone texts into one translation unit that has none of Warp's headers, and runs the binary.

A text that is alone in its unit is compiled as it stands. Otherwise each has a namespace, and is fenced in so that it
means what it would alone.
"""

import ctypes
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import warp as wp

from warpmill.compiler.child.arena import Arena
from warpmill.compiler.child.builtin_names import CUDA_FUNCTIONS, MATH_FUNCTIONS
from warpmill.compiler.child.card import DEVICE, arena_on_card
from warpmill.compiler.child.launchers import entry
from warpmill.compiler.child.tracing import Tracer
from warpmill.compiler.child.units import Unit, freeing_own_names, include_path
from warpmill.compiler.child.warp_private.binaries import loaded_on_host
from warpmill.compiler.child.warp_private.cards import loaded_on_gpu
from warpmill.compiler.launch import Grid, Launch, LaunchResult
from warpmill.compiler.standalone import Function, Standalone, threads_cooperate
from warpmill.records.targets import CUDA, Backend

# Launches the text that has this position in the binary.
Runner = Callable[[int, Standalone, Launch], LaunchResult]

# Small and odd, so that even a small launch spans blocks.
_HOST_BLOCK_DIM = 3
_MATH_HEADER = re.compile(r"^[ \t]*+#[ \t]*+include[ \t]*+<math\.h>", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*+#[ \t]*+(?:define|undef)[ \t]++(\w++)", re.MULTILINE)
_CALLED = re.compile(r"\b(\w++)\s*+\(")
_GLOBAL_SCOPE = re.compile(r"(?<![\w>])::(?=\w)")
_EXPORTED = 'extern "C" __attribute__((visibility("default")))'


class _Call(ctypes.Structure):
    """The struct of native/run.h."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("kernel", "params")),
        *((name, ctypes.c_uint) for name in ("blocks", "block_dim", "cooperates")),
    )


def _include(header: str) -> str:
    return f'#include "{include_path(header)}"'


def _symbols(texts: Sequence[Standalone]) -> list[dict[str, str]]:
    """Name each kernel in the binary. A namespace does not keep C names apart, so a repeated one is changed."""
    taken, symbols = set[str](), []
    for position, text in enumerate(texts):
        own = {direction: function.name for direction, function in text.functions.items()}
        symbols.append({key: f"{entry(position, key)}_kernel" if name in taken else name for key, name in own.items()})
        taken.update(own.values())
    return symbols


def _parameter_checks(text: Standalone) -> list[str]:
    """Write C++ that compiles only if each parameter can take its argument. Like parameters are checked once."""
    complaints: dict[str, str] = {}
    for function in text.functions.values():
        for name, type_, needs in function.parameters:
            fits = f"::warpmill::is_{needs.form}<{type_}, '{needs.kind}', {needs.number_size}, {needs.size}>"
            complaints.setdefault(fits, f"the parameter '{name}' cannot be '{type_}': it is {needs.description}")
    return [f'static_assert({fits}, "{complaint}");' for fits, complaint in complaints.items()]


def _launcher(position: int, direction: str, function: Function) -> str:
    """Write an entry point for the host, which takes pointers to the arguments."""
    arguments = ", ".join(f"*({each.type}*)warpmill_params[{n}]" for n, each in enumerate(function.parameters))
    return f"{_EXPORTED} void {entry(position, direction)}(void** warpmill_params)\n{{ {function.name}({arguments}); }}"


def _with_launchers(position: int, text: Standalone, backend: Backend) -> str:
    # Our own math.h stands before the text, outside its namespace.
    parts = {name: part if backend.target.for_gpu else _MATH_HEADER.sub("", part) for name, part in text.parts.items()}
    lines = [*(f'#line 1 "{name}"\n{part}' for name, part in parts.items()), '#line 1 "launcher"']
    lines += _parameter_checks(text)
    if backend.on_host:
        lines += (_launcher(position, direction, function) for direction, function in text.functions.items())
    return "\n".join(lines)


def _fenced(position: int, code: str, builtins: frozenset[str], renames: dict[str, str], on_host: bool) -> str:
    """Put code in a namespace, where its overloads must not hide the built-in ones, and keep its macros inside."""
    namespace, macros = f"warpmill_{position}", sorted({*_MACRO.findall(code), *renames})
    return "\n".join(
        (
            # The host's linker takes quadratic time in the symbols that are not private.
            f"namespace {namespace} {{" + " namespace {" * on_host,
            *(f"using ::{name};" for name in sorted(builtins.intersection(_CALLED.findall(code)))),
            *(f'#pragma push_macro("{name}")' for name in macros),
            *(f"#define {old} {new}" for old, new in renames.items()),
            _GLOBAL_SCOPE.sub(f"::{namespace}::", code).replace(f"::{namespace}::warpmill::", "::warpmill::"),
            *(f'#undef {name}\n#pragma pop_macro("{name}")' for name in macros),
            "}" + " }" * on_host,
        )
    )


def bundle(texts: Sequence[Standalone], backend: Backend, library: bool = False) -> Unit:
    """Join the texts and their launchers. With `library` they may use what standard headers would give them."""
    plain, with_math = list[str](), list[str]()
    for position, (text, symbols) in enumerate(zip(texts, _symbols(texts), strict=True)):
        has_math = not backend.target.for_gpu and _MATH_HEADER.search(text.text)
        code = _with_launchers(position, text, backend)
        if len(texts) > 1:
            builtins = CUDA_FUNCTIONS if backend.target.for_gpu else MATH_FUNCTIONS if has_math else frozenset()
            names = {function.name: symbols[direction] for direction, function in text.functions.items()}
            renames = {old: new for old, new in names.items() if old != new}
            code = _fenced(position, code, builtins, renames, backend.on_host)
        if library:
            code = freeing_own_names(code) + code
        (with_math if has_math else plain).append(code)
    # A text that does not ask for math.h comes before it, and so cannot use it.
    body = [*plain, *[_include("math.h")] * bool(with_math), *with_math]
    if backend.emulated:
        needs_fibers = any(threads_cooperate(text.text) for text in texts)
        body = [*["#define WARPMILL_FIBERS"] * needs_fibers, _include("run.h"), *body]
    # From a precompiled header, its variables would be read-only.
    body = [_include("initializers.h")] * backend.on_host + body
    headers = ["parameters.h", *["cuda.h"] * backend.emulated]
    return Unit(
        body="\n".join(body) + "\n",
        block_dim=1,
        has_bfloat16=False,
        headers=(*headers, *["library.h"] * library),
        traced=backend.emulated,
        uses_warp=False,
    )


@contextmanager
def on_host(binary: Path, emulated: bool) -> Iterator[Runner]:
    """Load a binary on the host. CUDA is traced there, since a race changes no result when threads take turns."""
    with loaded_on_host(binary) as lookup:
        lookup("warpmill_initialize")(None)

        def run(position: int, text: Standalone, launch: Launch) -> LaunchResult:
            arena, traces = Arena(launch, "cpu"), {}
            cooperates = emulated and threads_cooperate(text.text)

            def call(direction: str, params: Any) -> None:
                kernel = lookup(entry(position, direction))
                if not emulated:
                    kernel(params)
                    return
                blocks, block_dim = text.functions[direction].grid(launch.threads, _HOST_BLOCK_DIM)
                grid = _Call(ctypes.cast(kernel, ctypes.c_void_p), ctypes.addressof(params), blocks, block_dim)
                grid.cooperates = cooperates
                tracer = Tracer(lookup("warpmill_trace"), arena, launch.backwards)
                lookup("warpmill_run")(ctypes.addressof(grid))
                traces[direction] = tracer.trace(block_dim)

            return replace(arena.run(call), traces=traces)

        yield run


@contextmanager
def on_gpu(binary: Path, symbols: Sequence[dict[str, str]], seconds: float) -> Iterator[Runner]:
    with loaded_on_gpu(binary, wp.get_device(DEVICE), seconds) as launch_kernel:

        def run(position: int, text: Standalone, launch: Launch) -> LaunchResult:
            def call(direction: str, params: Any) -> None:
                blocks, block_dim = text.functions[direction].grid(launch.threads, CUDA.block_dim)
                grid = Grid(blocks=blocks, block_dim=block_dim, cluster_dim=1, has_stride=True)
                launch_kernel(symbols[position][direction], params, grid, 0)

            return arena_on_card(launch).run(call)

        yield run


def loaded(
    binary: Path, backend: Backend, texts: Sequence[Standalone], seconds: float
) -> AbstractContextManager[Runner]:
    """Load the binary that these texts were built into, and yield the function that runs them."""
    return on_gpu(binary, _symbols(texts), seconds) if backend.on_gpu else on_host(binary, backend.emulated)
