"""Watching the launches, copies and tapes of a running program.

Most hooks replace a check that Warp makes on the way, since a wrapper would show in the program's warnings and
tracebacks.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple, Protocol

from warp._src import context, tape, types

from warpmill.compiler.child.warp_private.differences import RELEASE

_INSIDE_WARP = context.__file__.removesuffix("context.py")
# The check that `launch` makes of its kernel and its `dim`, once it has loaded the module.
_CHECK_OF_LAUNCH = "_validate_kernel_tid_extents" if RELEASE >= (1, 18) else "_resolve_kernel_scalar_tid_extent_limit"


class SeenLaunch(NamedTuple):
    kernel: Any
    dim: tuple[int, ...]
    # How many threads share each index, and how many make a block.
    repeats: int
    block_dim: int
    device: Any
    stream: Any
    # The tape that records it, if any.
    tape: Any
    # The arguments as the program gave them, or as C values if `is_packed`.
    arguments: Sequence[Any]
    is_packed: bool
    # The file and line that made it.
    caller: tuple[str, int]

    def packed(self, position: int, checked: bool = False) -> bytes:
        """Return an argument as the bytes that the kernel gets. Only if `checked` is an array of the right type."""
        value, arg = self.arguments[position], self.kernel.adj.args[position]
        if self.is_packed:
            return bytes(value)
        if type(value) is types.array and not checked:
            return bytes(value.__ctype__())
        return bytes(context.pack_arg(self.kernel, arg.type, arg.label, value, self.device))


class Watcher(Protocol):
    def before_launch(self, launch: SeenLaunch) -> None:
        """A forward launch is about to run, and its kernel's module is loaded."""

    def before_adjoint(self, tape: Any, entry: Any) -> None:
        """A tape is about to run the adjoint of this entry of its `launches`."""

    def before_write(self, array: Any, what: str, caller: tuple[str, int]) -> None:
        """An array is about to be filled, or copied to. One write may be announced several times."""

    def after_tape(self, tape: Any) -> None:
        """A tape has stopped recording."""


def _outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _caller(frame: FrameType) -> tuple[str, int]:
    """Return the file and line from which the program called into Warp."""
    outside = next((each for each in _outward(frame) if not each.f_code.co_filename.startswith(_INSIDE_WARP)), frame)
    return outside.f_code.co_filename, outside.f_lineno


def watch(watcher: Watcher) -> None:
    _watch_launches(watcher)
    _watch_writes(watcher)


def _watch_launches(watcher: Watcher) -> None:
    validate, replay = getattr(context, _CHECK_OF_LAUNCH), context.Launch.launch

    def validated(kernel: Any, dim: tuple[int, ...], *more: Any) -> Any:
        result = validate(kernel, dim, *more)
        announce(kernel, dim, sys._getframe(1))
        return result

    def announce(kernel: Any, dim: tuple[int, ...], frame: FrameType) -> None:
        given = frame.f_locals if frame.f_code.co_name == "launch" else None
        if not given or given["record_cmd"]:
            return
        if given["adjoint"]:
            if backward := next((each for each in _outward(frame) if each.f_code is tape.Tape.backward.__code__), None):
                watcher.before_adjoint(backward.f_locals["self"], backward.f_locals["launch"])
            return
        rank = kernel.adj.kernel_dim
        launch = SeenLaunch(
            kernel=kernel,
            dim=(*dim, *(1,) * rank)[:rank],
            repeats=math.prod(dim[rank:]),
            block_dim=given["block_dim"],
            device=given["device"],
            stream=given["stream"],
            tape=context.runtime.tape if given["record_tape"] else None,
            arguments=given["fwd_args"],
            is_packed=False,
            caller=_caller(frame),
        )
        watcher.before_launch(launch)

    def replayed(command: Any, stream: Any = None) -> None:
        if command.bounds.size and not command.adjoint:
            launch = SeenLaunch(
                kernel=command.kernel,
                dim=tuple(command.bounds.shape),
                repeats=command.bounds.coord_mult,
                block_dim=command.block_dim,
                device=command.device,
                stream=stream,
                tape=None,
                arguments=command.params[1:],
                is_packed=True,
                caller=_caller(sys._getframe(1)),
            )
            watcher.before_launch(launch)
        replay(command, stream)

    setattr(context, _CHECK_OF_LAUNCH, validated)
    context.Launch.launch = replayed


def _watch_writes(watcher: Watcher) -> None:
    track, find_capture = types.array._apic_ensure_tracked, context._get_apic_capture_for_device
    leave = tape.Tape.__exit__

    def tracked(array: Any) -> None:
        if (frame := sys._getframe(1)).f_code.co_name in ("zero_", "fill_"):
            watcher.before_write(array, f"`{frame.f_code.co_name}`", _caller(frame))
        track(array)

    def found_capture(device: Any) -> Any:
        if (frame := sys._getframe(1)).f_code.co_name == "copy":
            watcher.before_write(frame.f_locals["dest"], "a copy", _caller(frame))
        return find_capture(device)

    def left(ended: Any, *error: Any) -> None:
        leave(ended, *error)
        watcher.after_tape(ended)

    types.array._apic_ensure_tracked, context._get_apic_capture_for_device = tracked, found_capture
    tape.Tape.__exit__ = left
