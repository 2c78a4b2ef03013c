"""A new kernel from a real one, by a few typed edits that a seed chooses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from warpmill.derive.analysis.function import kernel_of
from warpmill.derive.edits.extraction import extract_helper
from warpmill.derive.edits.fusion import fuse
from warpmill.derive.edits.grafting import graft
from warpmill.derive.edits.inlining import inline_helper
from warpmill.derive.edits.precision import change_precision
from warpmill.derive.edits.renaming import rename
from warpmill.derive.edits.slicing import slice_to_one_output
from warpmill.derive.edits.swapping import swap
from warpmill.derive.syntax.program import Program, parse
from warpmill.derive.tidying import tidied
from warpmill.records.rng import Rng
from warpmill.records.spec import GENERATOR_VERSION

Edit = Callable[[Program, Rng], Program | None]
EDITS: dict[str, Edit] = {
    "slice": slice_to_one_output,
    "inline": inline_helper,
    "swap": swap,
    "extract": extract_helper,
    "precision": change_precision,
    "rename": rename,
}
Plan = tuple[tuple[str, float], ...]
# Each step with its chance, by the generator version that brought the plan in. Slicing comes first, so that it cannot
# take away what another step has done; extracting comes after swapping, which only looks at the kernel.
_PLANS: dict[int, Plan] = {
    1: (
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
}
# Small kernels resemble each other, and each edit has few places in them, so they need more edits to differ.
_SMALL, _LEAST_EDITS, _LEAST_EDITS_IF_SMALL = 8, 2, 3


@dataclass(frozen=True, kw_only=True)
class Edited:
    source: str
    # The indices of the relatives from which code was taken.
    donors: tuple[int, ...]
    edits: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class _Draft:
    program: Program
    donors: tuple[int, ...] = ()
    edits: tuple[str, ...] = ()


def _accepted(edited: Program | None, before: Program) -> Program | None:
    """Tidied, if it is still another kernel that writes something."""
    edited = edited and tidied(edited, before)
    return edited if edited and edited != before and kernel_of(edited).outputs else None


def _spliced(draft: _Draft, relatives: Sequence[str], rng: Rng) -> _Draft:
    program = draft.program
    for splice in (graft, fuse) if rng.chance(0.55) else (fuse, graft):
        for index in rng.shuffled(range(len(relatives))):
            donor = parse(relatives[index])
            if donor and (edited := _accepted(splice(program, donor, rng), program)):
                return _Draft(program=edited, donors=(*draft.donors, index), edits=(*draft.edits, "splice"))
    return draft


def _step(draft: _Draft, name: str, relatives: Sequence[str], rng: Rng) -> _Draft:
    if name == "splice":
        return _spliced(draft, relatives, rng)
    edited = _accepted(EDITS[name](draft.program, rng), draft.program)
    return replace(draft, program=edited, edits=(*draft.edits, name)) if edited else draft


def derive(parent: str, seed: int, relatives: Sequence[str], version: int = GENERATOR_VERSION) -> Edited | None:
    """The same for the same arguments, on any machine. None if no edit applies."""
    program = parse(parent)
    if program is None or not kernel_of(program).outputs:
        return None
    draft, rng = _Draft(program=program), Rng(f"derive {seed} {parent}")
    for name, chance in _PLANS[max(since for since in _PLANS if since <= version)]:
        is_small = len(draft.program.kernel.code.statements) <= _SMALL
        if rng.chance(0.85 if is_small and name == "splice" else chance):
            draft = _step(draft, name, relatives, rng)
    is_small = len(draft.program.kernel.code.statements) <= _SMALL
    for name in (*rng.shuffled(("swap", "extract", "splice", "precision")), "inline", "slice", "rename"):
        reshaping = sum(edit != "rename" for edit in draft.edits)
        # The last three could undo an earlier edit.
        wanted = 1 if name in ("inline", "slice", "rename") else _LEAST_EDITS_IF_SMALL if is_small else _LEAST_EDITS
        if reshaping < wanted and name not in draft.edits:
            draft = _step(draft, name, relatives, rng)
    if draft.program == program:
        return None
    return Edited(source=draft.program.source, donors=tuple(sorted(set(draft.donors))), edits=draft.edits)
