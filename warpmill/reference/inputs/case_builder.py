"""Build a kernel's test case: one that a right compilation passes and a wrong one should fail."""

import hashlib
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

import numpy as np

from warpmill.reference.case import UNCHECKED, Arrays, Case, launch_from_json
from warpmill.reference.compare import (
    EDGE_MARGIN,
    TOLERANCES,
    largest_in_cell,
    rounded_up,
    tolerance,
    typical_size,
)
from warpmill.reference.inputs.candidates import Candidate, candidate_of, repeated, run_like
from warpmill.reference.inputs.gradients import with_gradients
from warpmill.reference.inputs.orders import in_order_if_it_matters, with_orders
from warpmill.reference.inputs.sampling import Random
from warpmill.reference.inputs.search import careful_searches, search
from warpmill.reference.inputs.self_tests import self_test_candidate
from warpmill.reference.language.module import Module
from warpmill.reference.machine.handles import geometry_of, textures_among
from warpmill.reference.machine.lanes import Lanes, Mode
from warpmill.reference.machine.memory import Memory
from warpmill.reference.machine.per_lane import any_of, finite_or_zero
from warpmill.reference.machine.types import Data, UnsupportedError, is_float

TILE_BLOCK_DIM = 256
# At edges more are needed, since rounding may decide a tie, and all of a few trials could agree by chance.
_NOISY_TRIALS, _NOISY_TRIALS_AT_EDGES = 6, 20


def build_case(module: Module, source: str, salt: str = "", captured: str | None = None) -> Case:
    """Build a test case, always the same for the same arguments. Raise UnsupportedError if there is no valid one."""
    if captured is not None:
        # A launch that an earlier checker version accepted may be rejected by this one.
        with suppress(UnsupportedError):
            candidate = candidate_of(module, launch_from_json(module, captured))
            return replace(best_case(module, [candidate], seeded(source)), captured=True)
    random = seeded(salt + source)
    with np.errstate(all="ignore"):
        try:
            return _searched_case(module, random)
        except UnsupportedError:
            if not any(name.startswith("expect_") for name in module.warp_names):
                raise
            # For a kernel with arrays, the first reason is the one to give.
            with suppress(UnsupportedError) if any(leaf.rank for leaf in module.leaves) else nullcontext():
                return best_case(module, [self_test_candidate(module, random)], random)
            raise


def _searched_case(module: Module, random: Random) -> Case:
    def case_of(found: Sequence[Candidate]) -> Case:
        return best_case(module, [pad_unused_arrays(module, candidate) for candidate in found], random)

    work = module.work_left
    try:
        return case_of(search(module, random))
    except UnsupportedError:
        # If no careful search helps, the first reason is the one to give.
        with suppress(UnsupportedError):
            for found in careful_searches(module, random, work):
                with suppress(UnsupportedError):
                    return case_of(found)
        raise


def pad_unused_arrays(module: Module, candidate: Candidate) -> Candidate:
    """Lengthen the arrays that the forward pass leaves alone, since a custom gradient may index them."""
    if not module.has_custom_gradients:
        return candidate
    args, arrays = dict(candidate.args), [leaf for leaf in module.leaves if leaf.rank]
    touched = {leaf.array for leaf in arrays if candidate.memory.buffers[leaf.path].log}
    longest = max(len(args[leaf.path]) for leaf in arrays)
    for leaf in (leaf for leaf in arrays if leaf.array not in touched):
        args[leaf.path] = np.resize(args[leaf.path], (2 * longest, *args[leaf.path].shape[1:]))
    with suppress(UnsupportedError):
        return candidate_of(module, candidate.launch.with_args(args))
    return candidate


def seeded(text: str) -> Random:
    return Random(np.frombuffer(hashlib.sha256(text.encode()).digest(), "<u4"))


def best_case(module: Module, candidates: Sequence[Candidate], random: Random, most_colours: int | None = None) -> Case:
    """Build the case of the first usable candidate, or of a later one that covers as much and has gradients."""
    forward_only: Case | None = None
    reasons = []
    with np.errstate(all="ignore"):
        for candidate in candidates:
            # Prefer inputs that cover more statements, even if they give no gradient.
            if forward_only is not None and candidate.coverage < (forward_only.coverage or 0):
                break
            try:
                candidate = in_order_if_it_matters(module, candidate)
                case = _forward(module, candidate, random)
            except UnsupportedError as error:
                reasons.append(str(error))
                continue
            if not module.has_backward or case.note:
                return case
            try:
                case = with_gradients(module, candidate, case, random, most_colours=most_colours)
            except UnsupportedError as error:
                case = replace(case, note=str(error))
            if not case.note:
                return case
            forward_only = forward_only or case
    if forward_only is None:
        raise UnsupportedError(reasons[0])
    return forward_only


def case_at_edges(module: Module, candidate: Candidate, random: Random, with_gradient: bool) -> Case:
    """Build the case of inputs at edges. Numbers that rounding or a kink leaves open are not checked.

    The other trials of the candidate's batch must be its inputs moved a little, to show which cells they may affect.
    """
    candidate = in_order_if_it_matters(module, candidate)
    case = with_orders(module, *_forward_results(module, candidate, random, at_edges=True))
    if with_gradient and not case.note:
        with suppress(UnsupportedError):
            return with_gradients(module, candidate, case, random, at_edges=True)
    return case


def idle_case(module: Module, candidate: Candidate, random: Random) -> Case:
    """Build the case of inputs on which the kernel writes nothing."""
    return _forward_results(module, candidate, random, at_edges=False)[0]


def _forward(module: Module, candidate: Candidate, random: Random) -> Case:
    """Build a case without gradients. Raise UnsupportedError if its results would prove nothing."""
    case, seen = _forward_results(module, candidate, random, at_edges=False)
    lanes = candidate.memory.lanes
    margin = TOLERANCES[lanes.fewest_digits].margin
    case = replace(
        case, tests_itself=bool(candidate.own(lanes.expected).any() and not candidate.own(lanes.disappointed).any())
    )
    if case.tests_itself and not case.expected:
        return case
    if not _differs(case, case.args, margin):
        raise UnsupportedError("no inputs were found on which it changes an array")
    # Results that are all zeros are accepted only if every statement was reached.
    if candidate.unreached and not _differs(
        case, {path: np.zeros_like(data) for path, data in case.expected.items()}, margin
    ):
        raise UnsupportedError("no inputs were found whose results differ from zeros")
    return with_orders(module, case, seen)


def _forward_results(module: Module, candidate: Candidate, random: Random, at_edges: bool) -> tuple[Case, Lanes]:
    """Return a case with the candidate's results and their tolerances, and the noisy run that those come from."""
    buffers, args, lanes = candidate.memory.buffers, candidate.args, candidate.memory.lanes
    cells = {leaf: buffers[leaf.path].written for leaf in module.leaves if leaf.rank}
    written = {leaf.array for leaf, mask in cells.items() if any_of(mask if at_edges else candidate.own(mask))}
    paths = [leaf.path for leaf in module.leaves if leaf.array in written]
    expected = {path: buffers[path].data[candidate.trial].astype(args[path].dtype) for path in paths}
    noisy = run_like(
        module,
        candidate.launch,
        repeated(args, _NOISY_TRIALS_AT_EDGES if at_edges else _NOISY_TRIALS),
        Mode(exact=True, noise=random),
    )
    case = Case(
        **vars(candidate.launch),
        expected=expected,
        rtol=TOLERANCES[lanes.fewest_digits].rtol,
        atols={"expected": _tolerances(module, candidate, expected, noisy, at_edges)},
        block_dim=TILE_BLOCK_DIM if module.uses_tiles else None,
        note=_why_no_gradient(candidate, noisy) if module.has_backward else None,
        coverage=candidate.coverage,
        unreached=tuple(sorted({statement.lineno for statement in candidate.unreached})),
        untaken=candidate.untaken,
        geometry=geometry_of(textures_among(module.leaves, args) | noisy.handles),
        single_thread_blocks=noisy.lanes.single_thread_blocks,
    )
    return case, noisy.lanes


def _why_no_gradient(candidate: Candidate, noisy: Memory) -> str | None:
    if candidate.memory.stores_a_float_twice[candidate.trial]:
        return "several threads store one value to the same cell"
    return noisy.lanes.without_gradient


def _tolerances(module: Module, candidate: Candidate, expected: Arrays, noisy: Memory, at_edges: bool) -> Arrays:
    """Compute the absolute tolerance of each expected float. Raise UnsupportedError if too many would be loose."""
    (_, unit, margin, tight), atols = TOLERANCES[candidate.memory.lanes.fewest_digits], {}
    for leaf in module.leaves:
        if leaf.path not in expected:
            continue
        wanted, trials = expected[leaf.path], noisy.buffers[leaf.path].data
        stable = bool((trials == wanted).all())
        if leaf.type.is_float:
            written = candidate.own(candidate.memory.buffers[leaf.path].written).reshape(wanted.shape[: leaf.rank])
            sizes = np.abs(finite_or_zero(wanted)).astype(float)
            least = typical_size(largest_in_cell(leaf, sizes, np.inf)[written])
            sizes = np.maximum(largest_in_cell(leaf, sizes, least), least)
            atol = tolerance(
                leaf, unit * sizes, np.where(trials == wanted, 0, np.abs(trials - wanted)).max(axis=0), margin
            )
            # A few cells may be all rounding error, as where a thread subtracts two nearly equal sums.
            loose = ~(atol <= tight * sizes)[written]
            stable = at_edges or (bool(np.isfinite(atol).all()) and loose.sum() <= loose.size // 4)
            atol *= EDGE_MARGIN if at_edges else 1.0
            atols[leaf.path] = rounded_up(np.where(atol < UNCHECKED, atol, UNCHECKED))
        if not stable:
            raise UnsupportedError("no inputs were found on which rounding leaves the results alone")
    return atols


def _differs(case: Case, others: Arrays, margin: float) -> bool:
    """Tell whether any expected number is clearly different from its counterpart in `others`."""

    def far(path: str, data: Data) -> Data:
        if not is_float(data.dtype):
            return np.asarray(data != others[path])
        tolerance = case.atols["expected"][path] + case.rtol * np.abs(finite_or_zero(data))
        return np.asarray(np.abs(data.astype(float) - others[path]) > margin * tolerance)

    return any(far(path, data).any() for path, data in case.expected.items())
