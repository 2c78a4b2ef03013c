"""Stand-ins for Warp's decorators and `set_module_options`, which check their arguments and then call the real ones."""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import warp as wp

from warpmill.compiler.child.warp_private.reading import STRUCT_ATTRIBUTES
from warpmill.scoring.child.guard.refusal import GUARD, refuse
from warpmill.scoring.child.guard.strings import as_written

# What an answer may set in `wp.config` or among its module's options. None of them names a file or a compiler's flag.
_SETTINGS = {
    # These shape the IR, so a row's own source may need them.
    *("enable_backward", "default_grid_stride", "max_unroll", "enable_vector_component_overwrites", "llvm_cuda"),
    *("legacy_scalar_return_types", "enable_mathdx_gemm", "enable_mathdx_solver", "enable_mathdx_fft"),
    # These do not reach the IR, and the IR is all that is kept.
    *("fast_math", "fuse_fp", "mode", "optimization_level", "block_dim", "lineinfo", "line_directives"),
    *("quiet", "verbose", "verbose_warnings", "log_level", "print_launches", "cache_kernels"),
    *("verify_fp", "verify_cuda", "verify_autograd_array_access", "enable_wide_array_access"),
}


def check_setting(name: object) -> None:
    if name not in _SETTINGS:
        refuse(f"sets Warp's option `{name}`")


class Declaration:
    """A stand-in. Its function is also given the frame of the answer's code that called it."""

    def __init__(self, function: Callable[..., Any], /, **options: Any) -> None:
        self._function = partial(function, **options)

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        caller = sys._getframe(1)
        if GUARD not in caller.f_globals:
            refuse("has Warp call one of its own decorators")
        return self._function(caller, *args, **options)


def _call_from(caller: FrameType, function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Call the function as if from that frame. Warp looks there for a helper's overloads and for the module's name."""
    namespace = {"__name__": caller.f_globals["__name__"], "__function__": partial(function, *args, **options)}
    return eval("__function__()", namespace, caller.f_locals)


def _set_module_options(caller: FrameType, options: dict[str, Any], module: object = None) -> None:
    # Here and below `module` is ignored, so that all that an answer declares stays in its own.
    options = dict(options)
    for name in options:
        check_setting(name)
    _call_from(caller, wp.set_module_options, options)


def _kernel(caller: FrameType, f: Any = None, *, module: object = None, **options: Any) -> Any:
    _set_module_options(caller, options.pop("module_options", None) or {})
    return Declaration(_kernel, **options) if f is None else wp.kernel(f, **options)


def _func(caller: FrameType, f: Any = None, *, module: object = None, **options: Any) -> Any:
    name = options.get("name")
    if name is not None and not (isinstance(name, str) and name.isidentifier()):
        refuse("gives a function a name that is not an identifier")
    return Declaration(_func, **options) if f is None else _call_from(caller, wp.func, f, **options)


def _func_native(caller: FrameType, *texts: Any, **named_texts: Any) -> Declaration:
    if not caller.f_globals[GUARD].allows_native:
        refuse("has a native snippet, where Warp's Python was asked for")
    snippets = [text and as_written(text) for text in texts]
    named = {name: text and as_written(text) for name, text in named_texts.items()}
    decorator = _call_from(caller, wp.func_native, *snippets, **named)
    return Declaration(lambda _, function: decorator(function))


def _custom_pass(declare: Callable[..., Any], caller: FrameType, forward_fn: Any) -> Declaration:
    if not isinstance(forward_fn, wp.Function) or GUARD not in getattr(forward_fn.func, "__globals__", ()):
        refuse(f"gives `{declare.__name__}` something other than a `wp.func` of its own")
    return Declaration(lambda _, function: declare(forward_fn)(function))


def _struct(caller: FrameType, c: Any = None, *, module: object = None) -> Any:
    if c is None:
        return Declaration(_struct)
    if not isinstance(c, type) or c.__module__ != caller.f_globals["__name__"]:
        refuse("gives `struct` something other than a class of its own")
    for name in STRUCT_ATTRIBUTES.intersection(vars(c)):
        if not name.startswith("__"):
            refuse(f"sets a struct's `{name}`, which is Warp's")
    return wp.struct(c)


def _do_nothing(*_: object, **__: object) -> None:
    pass


# Each is filed under the id of the function that it stands in for.
STAND_INS = {
    id(wp.kernel): Declaration(_kernel),
    id(wp.func): Declaration(_func),
    id(wp.func_native): Declaration(_func_native),
    id(wp.func_grad): Declaration(partial(_custom_pass, wp.func_grad)),
    id(wp.func_replay): Declaration(partial(_custom_pass, wp.func_replay)),
    id(wp.struct): Declaration(_struct),
    id(wp.set_module_options): Declaration(_set_module_options),
    id(wp.set_device): Declaration(_do_nothing),
    id(print): Declaration(_do_nothing),
}
