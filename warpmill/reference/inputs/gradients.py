"""Add to a test case the gradients that `wp.Tape` must give, and their tolerances."""

from dataclasses import dataclass, replace

import numpy as np

from warpmill.reference.case import UNCHECKED, Arrays, Case
from warpmill.reference.compare import (
    EDGE_MARGIN,
    TOLERANCES,
    Tolerances,
    largest_in_cell,
    rounded_up,
    tolerance,
    typical_size,
)
from warpmill.reference.inputs.candidates import Candidate, run_like
from warpmill.reference.inputs.differences import KINK, Differences, Layout
from warpmill.reference.inputs.sampling import Random, signed_fractions
from warpmill.reference.language.interpreter import ENDLESS
from warpmill.reference.language.module import Module
from warpmill.reference.machine.memory import ATOMICS
from warpmill.reference.machine.per_lane import any_of, finite_or_zero
from warpmill.reference.machine.types import Data, UnsupportedError

_NOISY_RUNS, _BOTH_SIDES = 3, (1, -1)
_NO_FLOAT_PATH = "no float array is read that reaches a float output"
# At an edge, a slope that changes by more than this share when the step is halved is that of a jump.
_JUMP = 0.1
# The error of a finite difference for an input of size 1, and the size of input below which it is all error.
_RESOLUTION, _SMALLEST_INPUT = 1e-9, 1e-6
# At least this share of the gradients that are not zero must have a tight tolerance.
_LEAST_TIGHT = 0.75


def _overwritten(module: Module, candidate: Candidate, case: Case) -> tuple[str, ...]:
    """Return the arrays that are read and then written. The adjoint reads them again, and finds the new values."""
    buffers = candidate.memory.buffers
    written = {path: buffer for path, buffer in buffers.items() if buffer.is_written}
    paths = [path for path, b in written.items() if any_of(candidate.own(b.read_before_writing & b.written))]
    if paths:
        after = {path: data[None] for path, data in {**case.args, **case.expected}.items()}
        for cause in run_like(module, case, after).lanes.faults:
            if "index" in cause or "integer" in cause or cause == ENDLESS:
                raise UnsupportedError(f"`{paths[0]}` is overwritten, and the adjoint could then meet {cause}")
    return tuple(paths)


def _may_be_read(candidate: Candidate, path: str) -> Data:
    """Mark the cells of an array whose values from before the launch the kernel may read."""
    buffer = candidate.memory.buffers[path]
    read = candidate.own(buffer.read_before_writing).copy()
    # An atomic, or a store to one component, leaves some of the old value for a later load to find.
    if buffer.is_written and (buffer.type.shape or not ATOMICS.keys().isdisjoint(buffer.log)):
        read[candidate.touches(path, ("load",))[0]] = True
    return read


def _weights(random: Random, outputs: Layout, case: Case, steepest: Data) -> Arrays:
    """Draw the outputs' gradients, scaled so that no steep or large output hides the share of another."""
    weights = {}
    for path, slopes in outputs.split(steepest).items():
        values = case.expected[path]
        # A large value brings large errors, so it counts as a slope of a thousandth of its size.
        slopes = np.maximum(slopes, 1e-3 * np.abs(finite_or_zero(values).astype(float)))
        steepness = np.where(slopes > 30, slopes, peak if 0 < (peak := slopes.max()) < 0.01 else 1.0)
        most = 2 if values.dtype.itemsize == 2 else 20
        exponents = np.minimum(np.maximum(np.rint(np.log10(steepness)), -most), most)
        weights[path] = (signed_fractions(random, values.shape, 1.0) / 10.0**exponents).astype(values.dtype)
    return weights


@dataclass(frozen=True, kw_only=True)
class _Estimate:
    """The estimated gradients and their errors. Each field has one number for each input."""

    grads: Data
    # The sum of the magnitudes of a gradient's terms, which is what its rounding errors follow.
    size: Data
    noise: Data
    # Other errors of a right adjoint, or of the finite differences themselves.
    slack: Data
    kinked: Data


def _noisy_slopes(differences: Differences, bends: Data, only: Data, random: Random) -> Data:
    """Return the slopes of the noisy runs, by run. `bends` has each exact slope above, less that below."""
    # Another branch has other rounding errors, which cancel only between the two sides.
    if not differences.at_edges or differences.changes_a_branch(only):
        sides = differences.slopes([_BOTH_SIDES] * _NOISY_RUNS, random, only)
        return np.asarray((sides[:, 0] + sides[:, 1]) / 2)
    # These runs are the dearest part of an edge, so they take turns at the sides. Both sides of a run would share their
    # rounding errors, and differ only by the curvature, which is known.
    signs = np.array([[_BOTH_SIDES[run % 2]] for run in range(_NOISY_RUNS)])
    return np.asarray(differences.slopes(signs.tolist(), random, only)[:, 0] - signs * bends / 4)


def _estimate(differences: Differences, case: Case, random: Random) -> tuple[Arrays, _Estimate]:
    """Draw gradients for the outputs, and return them with the inputs' gradients that follow from them."""
    inputs, outputs, source, sink = differences.inputs, differences.outputs, differences.input, differences.output
    ((above, below),) = differences.slopes([_BOTH_SIDES])
    slopes, bends = (above + below) / 2, np.abs(above - below)
    steepest = np.zeros(outputs.size)
    np.maximum.at(steepest, sink, np.where(bends <= KINK * np.abs(slopes), np.abs(slopes), 0.0))
    output_grads = _weights(random, outputs, case, steepest)
    weights = outputs.joined(output_grads)[sink]

    def total(terms: Data) -> Data:
        return np.bincount(source, terms, inputs.size)

    grads, size, bend = total(weights * slopes), total(np.abs(weights * slopes)), total(np.abs(weights) * bends)
    # An adjoint such as that of tanh is computed from the result, and is only as good as the result is.
    output_error = outputs.joined(case.atols["expected"])[sink] * (slopes != 0)
    inherited = total(np.abs(weights) * output_error) / differences.scales
    kinked = ~(bend <= KINK * (size + typical_size(size[np.isfinite(size)])) + inherited) | ~np.isfinite(grads)
    # At an edge, a thread with a kink has no gradient to check, and so needs no noisy runs.
    smooth = ~differences.of_same_threads(kinked) if differences.at_edges else np.ones(inputs.size, bool)
    noisy = _noisy_slopes(differences, above - below, smooth, random)
    noise = np.where(smooth, np.max([np.abs(total(weights * other) - grads) for other in noisy], axis=0), 0.0)
    kinked |= ~np.isfinite(grads + noise)
    # Float64 may lose a step's effect beside a much larger output, all the more for a small input's small step.
    values = np.abs(finite_or_zero(outputs.joined(case.expected)))
    lost = _RESOLUTION * total(np.abs(weights) * (values[sink] + np.abs(slopes))) / differences.scales
    kinked |= differences.scales < _SMALLEST_INPUT
    if differences.at_edges:
        # At a jump both sides may agree, but the slope doubles with the noisy runs' half step.
        kinked = differences.rough_inputs(
            kinked | (noise > _JUMP * size + KINK * typical_size(size[~kinked])), slopes, bends, random
        )
    grads, size, noise, slack = (np.where(kinked, 0.0, part) for part in (grads, size, noise, inherited + bend + lost))
    return output_grads, _Estimate(grads=grads, size=size, noise=noise, slack=slack, kinked=kinked)


def _tolerances(module: Module, inputs: Layout, estimate: _Estimate, usual: Tolerances) -> tuple[Data, Data]:
    """Return each gradient's absolute tolerance, and the size against which its tightness is measured."""
    leaves, noises = {leaf.path: leaf for leaf in module.leaves}, inputs.split(estimate.noise)
    scales, atols = {}, {}
    overall = typical_size(estimate.size)
    for path, sizes in inputs.split(estimate.size).items():
        least = typical_size(sizes, default=overall)
        scales[path] = np.maximum(largest_in_cell(leaves[path], sizes, least), least)
        atols[path] = tolerance(leaves[path], usual.share * scales[path], noises[path], usual.margin)
    atol = np.where(estimate.kinked, UNCHECKED, rounded_up(inputs.joined(atols) + estimate.slack))
    return np.minimum(atol, UNCHECKED), inputs.joined(scales)


def with_gradients(
    module: Module,
    candidate: Candidate,
    case: Case,
    random: Random,
    most_colours: int | None = None,
    at_edges: bool = False,
) -> Case:
    """Return the case with expected gradients. Raise UnsupportedError if these inputs give none worth checking."""
    wanted = (leaf for leaf in module.leaves if leaf.rank and leaf.array not in case.without_grad)
    floats = [leaf.path for leaf in wanted if leaf.type.is_float]
    read = {path: _may_be_read(candidate, path) for path in floats}
    inputs = Layout({path: case.args[path] for path in floats if any_of(read[path])})
    outputs = Layout({path: data for path, data in case.expected.items() if path in floats})
    if not (inputs.size and outputs.size):
        raise UnsupportedError(_NO_FLOAT_PATH)
    differences = Differences(module, candidate, inputs, outputs, most_colours, at_edges)
    if not differences.input.size:
        raise UnsupportedError(_NO_FLOAT_PATH)
    overwritten = _overwritten(module, candidate, case)
    output_grads, estimate = _estimate(differences, case, random)
    usual = TOLERANCES[candidate.memory.lanes.fewest_digits]
    atol, scale = _tolerances(module, inputs, estimate, usual)

    grads = {path: data.astype(case.args[path].dtype) for path, data in inputs.split(estimate.grads).items()}
    if at_edges:
        # A gradient may be too large for its type, and then so may its neighbours' terms be.
        finite = np.isfinite(2 * inputs.joined({path: 4 * data for path, data in grads.items()}))
        atol = np.where(finite & (atol < UNCHECKED), rounded_up(EDGE_MARGIN * atol), UNCHECKED)
        atols = {**case.atols, "expected_grads": inputs.split(atol)}
        grads = {path: finite_or_zero(data) for path, data in grads.items()}
        return replace(case, output_grads=output_grads, expected_grads=grads, atols=atols, overwritten=overwritten)
    if not all(np.isfinite(data).all() for data in grads.values()):
        raise UnsupportedError("no inputs were found at which the gradients are finite")
    # An unread cell of a written array only passes its gradient through, which tests nothing.
    is_read = inputs.joined({path: np.repeat(read[path], data.size // len(read[path])) for path, data in grads.items()})
    moving = (estimate.size > 0) & (is_read > 0)
    tight = moving & (atol <= usual.tight * scale)
    if estimate.kinked.sum() > moving.sum():
        raise UnsupportedError("no inputs were found at which the kernel is smooth")
    # Gradients with loose tolerances cannot show that an adjoint is right, but may still show that it is wrong.
    too_noisy = tight.sum() < _LEAST_TIGHT * moving.sum()
    if not too_noisy and not (moving & (np.abs(estimate.grads) > usual.margin * atol)).any():
        raise UnsupportedError("no inputs were found at which the gradients differ from zeros")
    atols = {**case.atols, "expected_grads": inputs.split(np.where(differences.skipped, UNCHECKED, atol))}
    note = "rounding swamps the gradient on the inputs found" if too_noisy else None
    return replace(
        case, note=note, output_grads=output_grads, expected_grads=grads, atols=atols, overwritten=overwritten
    )
