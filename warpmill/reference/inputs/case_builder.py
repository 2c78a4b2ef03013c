"""From a kernel's source to a test case that a right compilation passes and a wrong one should not."""

import hashlib
from dataclasses import replace

import numpy as np

from warpmill.reference.case import Arrays, Case
from warpmill.reference.inputs.gradients import KinkError, gradients
from warpmill.reference.inputs.sampling import Random, signed_fractions
from warpmill.reference.inputs.search import Candidate, search
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.machine.handles import geometry_of
from warpmill.reference.machine.lanes import Mode
from warpmill.reference.machine.types import UnsupportedError

# By the bytes of the narrowest float in the kernel: the relative tolerance, and the absolute one for each unit of the
# largest expected number. docs/checks.md gives the reasons.
TOLERANCES = {2: (1e-2, 2e-3), 4: (2e-4, 1e-5), 8: (1e-6, 1e-7)}
# Inputs are dropped if rounding alone uses more than this share of the tolerance.
_ROUNDING_SHARE = 0.2
# A result tells something if it is this many tolerances away from both zero and the array's starting value.
_DISTINCT = 10.0
TILE_BLOCK_DIM = 256


def build_case(module: Module, source: str, salt: str = "") -> Case:
    """The same for the same source and salt. Raises UnsupportedError, with the reason, if there is no honest case."""
    random = Random(np.frombuffer(hashlib.sha256((salt + source).encode()).digest(), "<u4"))
    forward_only: Case | None = None
    reason = ""
    for candidate in search(module, random):
        try:
            case = _forward(module, candidate)
        except UnsupportedError as error:
            reason = str(error)
            continue
        try:
            return _with_backward(module, candidate, case, random) if module.has_backward else case
        except UnsupportedError as error:
            forward_only = forward_only or replace(case, note=str(error))
    if forward_only is None:
        raise UnsupportedError(reason)
    return forward_only


def _absolute_tolerance(candidate: Candidate, *results: Arrays) -> float:
    peaks = (float(np.abs(data).max()) for arrays in results for data in arrays.values() if data.dtype.kind == "f")
    return float(f"{TOLERANCES[candidate.memory.lanes.narrowest_float][1] * max([1.0, *peaks]):.1e}")


def _is_distinctive(case: Case, results: Arrays, starts: Arrays) -> bool:
    def far(data: np.ndarray, other: np.ndarray | float) -> np.ndarray:
        if data.dtype.kind != "f":
            return np.asarray(data != other)
        return np.asarray(np.abs(data.astype(float) - other) > _DISTINCT * (case.atol + case.rtol * np.abs(data)))

    changed = any(far(data, starts.get(path, 0.0)).any() for path, data in results.items())
    return changed and any(far(data, 0.0).any() for data in results.values())


def _forward(module: Module, candidate: Candidate) -> Case:
    buffers, args = candidate.memory.buffers, candidate.args
    written = {
        leaf.array for leaf in module.leaves if leaf.rank and candidate.of_trial(buffers[leaf.path].written).any()
    }
    paths = [leaf.path for leaf in module.leaves if leaf.array in written]
    expected = {path: buffers[path].data[candidate.trial].astype(args[path].dtype) for path in paths}
    rtol = TOLERANCES[candidate.memory.lanes.narrowest_float][0]
    block_dim = TILE_BLOCK_DIM if module.uses_tiles else None
    case = Case(
        candidate.dim,
        args,
        expected,
        rtol,
        _absolute_tolerance(candidate, expected),
        block_dim=block_dim,
        coverage=candidate.coverage,
        geometry=geometry_of(candidate.memory.handles),
        single_thread_blocks=candidate.memory.lanes.single_thread_blocks,
    )
    if not _is_distinctive(case, expected, args):
        raise UnsupportedError("no inputs were found whose results differ from zeros and from untouched outputs")
    exact = run(module, case.dim, {path: data[None] for path, data in args.items()}, Mode(exact=True)).buffers
    for path, data in expected.items():
        limit = _ROUNDING_SHARE * (case.atol + rtol * np.abs(data)) if data.dtype.kind == "f" else 0
        if not np.all(np.abs(exact[path].data[0].astype(float) - data) <= limit):
            raise UnsupportedError("no inputs were found on which rounding leaves the results alone")
    return case


def _with_backward(module: Module, candidate: Candidate, case: Case, random: Random) -> Case:
    buffers, args = candidate.memory.buffers, case.args
    if reason := candidate.memory.lanes.without_gradient:
        raise UnsupportedError(reason)
    varied, reset = {}, set()
    for leaf in module.leaves:
        if not leaf.rank:
            continue
        buffer = buffers[leaf.path]
        read, written = candidate.of_trial(buffer.read_before_writing), candidate.of_trial(buffer.written)
        if (read & written).any():
            if candidate.of_trial(buffer.read_after_writing).any():
                raise UnsupportedError(f"`{leaf.array}` is read both before and after it is written")
            reset.add(leaf.array)
        if leaf.type.is_float and read.any():
            # An array that is also written hands the gradient of each untouched cell straight through.
            cells = read | (leaf.path in case.expected)
            varied[leaf.path] = np.repeat(cells, args[leaf.path].size // len(cells))
    output_grads = {
        path: signed_fractions(random, data.shape, 1.0).astype(data.dtype)
        for path, data in case.expected.items()
        if data.dtype.kind == "f"
    }
    if not (varied and output_grads):
        raise UnsupportedError("no float array is read that reaches a float output")
    try:
        with np.errstate(all="ignore"):
            exact = gradients(module, case.dim, args, output_grads, varied)
            grads = {path: data.astype(args[path].dtype) for path, data in exact.items()}
    except KinkError:
        raise UnsupportedError("no inputs were found at which the kernel is smooth") from None
    if not all(np.isfinite(data).all() for data in grads.values()):
        raise UnsupportedError("no inputs were found at which the gradients are finite")
    atol = _absolute_tolerance(candidate, case.expected, grads)
    full = replace(case, atol=atol, output_grads=output_grads, expected_grads=grads, reset=tuple(sorted(reset)))
    if not (_is_distinctive(full, grads, output_grads) and _is_distinctive(full, case.expected, args)):
        raise UnsupportedError("no inputs were found at which the gradients differ from zeros")
    return full
