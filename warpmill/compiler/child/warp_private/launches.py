"""Watching the launches of a running program."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from warp._src import context

# Takes a kernel, its launch's shape, its device, its stream, and a function that returns its arguments as C values.
LaunchWatcher = Callable[[Any, tuple[int, ...], Any, Any, Callable[[], Sequence[Any]]], None]


def watch_launches(watcher: LaunchWatcher) -> None:
    """Call `watcher` before each forward launch, once the kernel's module is loaded.

    This hooks a check that `wp.launch` makes, since a wrapper would show in the program's warnings and tracebacks.
    """
    validate, replay = context._validate_kernel_tid_extents, context.Launch.launch

    def validated(kernel: Any, dim: tuple[int, ...], *more: Any) -> None:
        validate(kernel, dim, *more)
        caller = sys._getframe(1)
        given = caller.f_locals if caller.f_code.co_name == "launch" else None
        if given and not (given["adjoint"] or given["record_cmd"]):
            device, rank = given["device"], kernel.adj.kernel_dim
            values = zip(kernel.adj.args, given["fwd_args"], strict=True)

            def packed() -> list[Any]:
                return [context.pack_arg(kernel, arg.type, arg.label, value, device) for arg, value in values]

            watcher(kernel, (*dim, *(1,) * rank)[:rank], device, given["stream"], packed)

    def replayed(command: Any, stream: Any = None) -> None:
        if command.bounds.size and not command.adjoint:
            watcher(command.kernel, tuple(command.bounds.shape), command.device, stream, lambda: command.params[1:])
        replay(command, stream)

    context._validate_kernel_tid_extents, context.Launch.launch = validated, replayed
