"""Judging all that was recorded of one kernel, and choosing the launch that becomes its test case."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from warpmill.ingest.files import printable, source_files
from warpmill.ingest.recording import Recording
from warpmill.ingest.requests import SourceFile
from warpmill.records.program import ProgramFault, Usage
from warpmill.reference.inputs.cutting import Offer, chosen_launch
from warpmill.reference.language.module import Module
from warpmill.reference.machine.memory import RACE
from warpmill.reference.machine.types import UnsupportedError
from warpmill.reference.program.faults import Judge, fits
from warpmill.reference.program.snapshot import Place, Snapshot, overlapping
from warpmill.reference.program.views import corner, laid_out
from warpmill.system.bounded import OverLimitError, within_memory_limit

# The most work, as `Judge` counts it, for a kernel's launches, and as much again for its overwrites. Beyond that, only
# the first launch from each line of the program is judged.
_WORK = 30_000
# For each kernel: the launches among which its test case is chosen, and the faults that are kept.
_MOST_OFFERS, _MOST_FAULTS = 4, 8
# A sound launch may be refused as a test case, whose rules are stricter. These words then replace the reference's
# reason, which would sound like a fault of the program.
_HARMLESS = {
    RACE: "several threads use one cell, which a test case does not allow",
    "an index": "its arguments cannot be cut down to a test case",
}


class Judged(NamedTuple):
    # The JSON to store: the chosen launch if there is one, and the program's `Usage` of the kernel.
    launch: str | None
    # Why no launch could be chosen.
    unused: str | None


def source_file(path: Path) -> SourceFile:
    if path.is_file() and path.suffix == ".py":
        return source_files(str(path))[0]
    # The program made this code at run time, or has since removed the file.
    return SourceFile(path=str(path), root=str(path.parent), module=None, label=printable(path.name))


@cache
def _label(place: Place) -> str:
    return f"{source_file(Path(place.file)).label}:{place.line}"


def judge_kernel(recording: Recording, kernel: tuple[str, Sequence[str]]) -> Judged:
    """Judge a source's launches. Each call of a factory makes another kernel with that source, and so another key."""
    try:
        return within_memory_limit(_judge_kernel, recording, kernel)
    except OverLimitError as error:
        return Judged(None, str(error))


def _judge_kernel(recording: Recording, kernel: tuple[str, Sequence[str]]) -> Judged:
    source, keys = kernel
    usage = Usage()
    try:
        module = Module(source)
        with np.errstate(all="ignore"):
            launches = [_without_values(launch) for key in keys for launch in recording.launches(key)]
            faults = {(each.what, each.place): each for each in reversed(list(_faults(module, recording, keys)))}
            usage = replace(_gradients_wanted(module, launches), faults=tuple(reversed(faults.values()))[:_MOST_FAULTS])
            place, launch = _choose(module, source, usage, recording, keys)
        return Judged(replace(usage, place=_label(place) if '"aliases":' in launch else "").added_to(launch), None)
    except UnsupportedError as error:
        reason = str(error).replace("no inputs were found", "no launch was seen")
        if not usage.faults:
            reason = next((words for cause, words in _HARMLESS.items() if cause in reason), reason)
    except MemoryError:
        reason = "the reference needs more memory than WARPMILL_MEMORY_LIMIT_MB allows"
    except Exception as error:
        reason = f"code that the reference cannot follow ({type(error).__name__}: {error})"
    return Judged(None if usage == Usage() else usage.added_to(None), reason)


def _without_values(launch: Snapshot) -> Snapshot:
    return replace(launch, args={})


def _faults(module: Module, recording: Recording, keys: Sequence[str]) -> Iterator[ProgramFault]:
    """Yield the faults of the recorded launches, and then those of the overwrites that followed them on a tape."""
    own = ((launch, None) for key in keys for launch in recording.launches(key))
    for recorded in (own, (overwrite for key in keys for overwrite in recording.overwrites(key))):
        work, uses = 0.0, set[object]()
        for launch, overwritten in recorded:
            use = launch.place, launch.is_differentiated, _overlaps(launch)
            if launch.unread is None and (work < _WORK or use not in uses):
                uses.add(use)
                judge = Judge(module, launch, _label)
                # The reference is given arbitrary Python, so even a crash only leaves a launch unjudged.
                with suppress(Exception):
                    yield from judge.own_faults() if overwritten is None else judge.later_faults(overwritten)
                work += judge.work


def _overlaps(launch: Snapshot) -> bool:
    return any(group[1:] for group in overlapping(launch.headers))


def _wants_gradient(launch: Snapshot) -> bool:
    """Whether the program may want this launch's gradient. An update in place off a tape has none that matters."""
    return launch.is_differentiated or (bool(launch.with_grad) and not _overlaps(launch))


def _gradients_wanted(module: Module, launches: Sequence[Snapshot]) -> Usage:
    """Work out from its launches which of the kernel's gradients the program wants."""
    if not (launches and module.has_backward):
        return Usage()
    wanting = [launch for launch in launches if launch.is_differentiated] or list(filter(_wants_gradient, launches))
    if not wanting:
        return Usage(wants_gradient=False)
    floats = dict.fromkeys(leaf.array for leaf in module.leaves if leaf.rank and leaf.type.is_float)
    wanted = set().union(*(launch.with_grad for launch in wanting))
    # An array that was None, or empty, tells nothing.
    given = {path for launch in wanting for path, header in launch.headers.items() if header.address}
    return Usage(without_grad=tuple(path for path in floats if path in given - wanted), on_tape=wanting[0].on_tape)


def _choose(module: Module, source: str, usage: Usage, recording: Recording, keys: Sequence[str]) -> tuple[Place, str]:
    """Return the best launch's place, and its JSON once it is cut down. Raise UnsupportedError if none can be used."""
    offers, reason = list[tuple[Place, Offer]](), None
    for launch in (launch for key in keys for launch in recording.launches(key)):
        if launch.unread or not fits(module, launch):
            reason = reason or launch.unread or "its launch has another form than its source"
            continue
        # The overlaps of a launch that is not differentiated must not decide the gradient of one that is.
        with_aliases = launch.is_differentiated or not (usage.wants_gradient and module.has_backward)
        lay_out = partial(laid_out, module, real=launch.headers, with_aliases=with_aliases)
        rank = 0 if launch.is_differentiated and _overlaps(launch) else 1
        offers.append((launch.place, Offer(corner(module, launch), lay_out, rank)))
        if len(offers) > _MOST_OFFERS:
            # The first launch is kept, and the latest ones.
            del offers[max(range(1, len(offers)), key=lambda position: offers[position][1].rank)]
    if not offers:
        raise UnsupportedError(reason or "they could not be copied")
    position, text = chosen_launch(module, source, [offer for _, offer in offers])
    return offers[position][0], text
