"""Derive a new kernel from a real one, by a few edits that a seed chooses.

Any change to what this gives, here or in the edits, needs a new generator version.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.edits.extraction import extract_helper
from warpmill.derive.edits.fusion import fuse
from warpmill.derive.edits.grafting import graft
from warpmill.derive.edits.inlining import inline_helper
from warpmill.derive.edits.naming import rename
from warpmill.derive.edits.precision import change_precision
from warpmill.derive.edits.removal import slice_to_one_output, tidied
from warpmill.derive.edits.swapping import swap
from warpmill.derive.syntax.program import Program, parse
from warpmill.records.rng import Rng

EDITS: dict[str, Callable[[Program, Rng], Program | None]] = {
    "slice": slice_to_one_output,
    "inline": inline_helper,
    "swap": swap,
    "extract": extract_helper,
    "precision": change_precision,
    "rename": rename,
}
# The edits in order, each with its chance. Slicing comes first, so that it cannot remove what another edit has done.
# Extracting comes after swapping, which does not look inside helpers.
_PLAN = (
    ("slice", 0.55),
    ("inline", 0.45),
    ("inline", 0.15),
    ("splice", 0.35),
    ("swap", 0.65),
    ("swap", 0.3),
    ("extract", 0.5),
    ("precision", 0.2),
    ("rename", 0.35),
)
# Kernels of few statements resemble each other and offer few places to edit, so they need more edits to differ.
_SMALL, _LEAST_EDITS, _LEAST_EDITS_IF_SMALL = 8, 2, 3
_SPLICE_CHANCE_IF_SMALL = 0.85


@dataclass(frozen=True, kw_only=True)
class Edited:
    program: Program
    # The index of the relative from which code was taken, if any was.
    donor: int | None = None
    edits: tuple[str, ...] = ()

    @property
    def is_small(self) -> bool:
        return len(self.program.kernel.code.statements) <= _SMALL


def _accepted(edited: Program | None, before: Program) -> Program | None:
    """Tidy an edit's result. Return None if the edit changed nothing, or left a kernel that writes nothing."""
    edited = edited and tidied(edited, before)
    return edited if edited and edited != before and kernel_of(edited).outputs else None


def _step(draft: Edited, name: str, relatives: Sequence[str], rng: Rng) -> Edited:
    """Apply one edit, or return the draft as it is if the edit does not apply."""
    program, edits = draft.program, (*draft.edits, name)
    if name != "splice":
        edited = _accepted(EDITS[name](program, rng), program)
        return replace(draft, program=edited, edits=edits) if edited else draft
    for splice in (graft, fuse) if rng.chance(0.55) else (fuse, graft):
        for index in rng.shuffled(range(len(relatives))):
            donor = parse(relatives[index])
            if donor and (edited := _accepted(splice(program, donor, rng), program)):
                return Edited(program=edited, donor=index, edits=edits)
    return draft


def derive(parent: str, seed: int, relatives: Sequence[str]) -> Edited | None:
    """Edit the parent, or return None if no edit applies. The same arguments give the same result on any machine."""
    program = parse(parent)
    if program is None or not kernel_of(program).outputs:
        return None
    draft, rng = Edited(program=program), Rng(f"derive {seed} {parent}")
    for name, chance in _PLAN:
        if rng.chance(_SPLICE_CHANCE_IF_SMALL if name == "splice" and draft.is_small else chance):
            draft = _step(draft, name, relatives, rng)
    # If chance gave too few edits, try those that have not been made.
    least = _LEAST_EDITS_IF_SMALL if draft.is_small else _LEAST_EDITS
    for name in (*rng.shuffled(("swap", "extract", "splice", "precision")), "inline", "slice", "rename"):
        reshaping = sum(edit != "rename" for edit in draft.edits)
        # The last three could undo an earlier edit, so they are tried only if nothing else has applied.
        wanted = 1 if name in ("inline", "slice", "rename") else least
        if reshaping < wanted and name not in draft.edits:
            draft = _step(draft, name, relatives, rng)
    return None if draft.program == program else draft
