"""Adding to a test case the gradients that a user of `wp.Tape` must get."""

from dataclasses import dataclass, replace

import numpy as np

from warpmill.reference.case import UNCHECKED, Arrays, Case
from warpmill.reference.inputs.candidates import Candidate
from warpmill.reference.inputs.differences import Differences, Layout
from warpmill.reference.inputs.sampling import Random, signed_fractions
from warpmill.reference.inputs.tolerances import SHARP, TOLERANCES, of_cell, rounded_up, tolerance, typical
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.language.statements import ENDLESS
from warpmill.reference.machine.types import Data, UnsupportedError

_NOISY_RUNS = 3
# The slopes on an input's two sides differ by more than this share at a kink, where there is no gradient to expect.
_KINK = 1e-3
# Of a slope, for an input of size 1; and the size under which nothing is left of it.
_RESOLUTION, _SMALLEST_INPUT = 1e-9, 1e-6
# At least this share of the gradients that are not zero must be checked sharply.
_LEAST_SHARP = 0.75


def _overwritten(module: Module, candidate: Candidate, case: Case) -> tuple[str, ...]:
    """The arrays that are read and then written. The adjoint reads them again, and finds the new values."""
    buffers = candidate.memory.buffers
    paths = [path for path, b in buffers.items() if candidate.own(b.read_before_writing & b.written).any()]
    if paths:
        after = {path: data[None] for path, data in {**case.args, **case.expected}.items()}
        for cause in run(module, case.dim, after).lanes.faults:
            if "index" in cause or "integer" in cause or cause == ENDLESS:
                raise UnsupportedError(f"`{paths[0]}` is overwritten, and the adjoint could then meet {cause}")
    return tuple(paths)


def _weights(random: Random, outputs: Layout, case: Case, steepest: Data) -> Arrays:
    """Random, and scaled so that no steep or large output drowns another's share of a gradient."""
    weights = {}
    for path, slopes in outputs.split(steepest).items():
        values = case.expected[path]
        # A large value's errors count as a slope's would. And an array that is flat beside its values is so by nature.
        slopes = np.maximum(slopes, 1e-3 * np.abs(np.where(np.isfinite(values), values, 0).astype(float)))
        steepness = np.where(slopes > 30, slopes, slopes.max() if 0 < slopes.max() < 0.01 else 1.0)
        most = 2 if values.dtype.itemsize == 2 else 20
        exponents = np.clip(np.round(np.log10(steepness)), -most, most)
        weights[path] = (signed_fractions(random, values.shape, 1.0) / 10.0**exponents).astype(values.dtype)
    return weights


@dataclass(frozen=True, kw_only=True)
class _Estimate:
    """Each has one number for each input."""

    grads: Data
    # The sum of the magnitudes of a gradient's terms, which is what its rounding errors follow.
    size: Data
    noise: Data
    # What else a right adjoint, or the differences themselves, may be off by.
    slack: Data
    kinked: Data


def _estimate(differences: Differences, case: Case, random: Random) -> tuple[Arrays, _Estimate]:
    """With the outputs' gradients that it is for."""
    inputs, outputs, source, sink = differences.inputs, differences.outputs, differences.input, differences.output
    exact = differences.slopes()
    slopes, bends = exact.central[0], np.abs(exact.above - exact.below)[0]
    steepest = np.zeros(outputs.size)
    np.maximum.at(steepest, sink, np.where(bends <= _KINK * np.abs(slopes), np.abs(slopes), 0.0))
    output_grads = _weights(random, outputs, case, steepest)
    weights = outputs.joined(output_grads)[sink]

    def total(terms: Data) -> Data:
        return np.bincount(source, terms, inputs.size)

    grads, size, bend = total(weights * slopes), total(np.abs(weights * slopes)), total(np.abs(weights) * bends)
    noisy = differences.slopes(random, _NOISY_RUNS).central
    noise = np.max([np.abs(total(weights * other) - grads) for other in noisy], axis=0)
    # An adjoint such as that of tanh is computed from the result, and is only as good as the result is.
    output_error = outputs.joined(case.atols["expected"])[sink] * (slopes != 0)
    inherited = total(np.abs(weights) * output_error) / differences.scales
    kinked = ~(bend <= _KINK * (size + typical(size[np.isfinite(size)])) + inherited) | ~np.isfinite(grads + noise)
    # Float64 may lose a step's effect beside a much larger output, all the more for a small input's small step.
    values = np.abs(np.nan_to_num(outputs.joined(case.expected), posinf=0.0, neginf=0.0))
    lost = _RESOLUTION * total(np.abs(weights) * (values[sink] + np.abs(slopes))) / differences.scales
    kinked |= differences.scales < _SMALLEST_INPUT
    grads, size, noise, slack = (np.where(kinked, 0.0, part) for part in (grads, size, noise, inherited + bend + lost))
    return output_grads, _Estimate(grads=grads, size=size, noise=noise, slack=slack, kinked=kinked)


def _tolerances(module: Module, inputs: Layout, estimate: _Estimate, unit: float) -> tuple[Data, Data]:
    """With the scale that each is measured against."""
    leaves, noises = {leaf.path: leaf for leaf in module.leaves}, inputs.split(estimate.noise)
    scales, atols = {}, {}
    for path, sizes in inputs.split(estimate.size).items():
        least = typical(sizes, default=typical(estimate.size))
        scales[path] = np.maximum(of_cell(leaves[path], sizes, least), least)
        atols[path] = tolerance(leaves[path], unit * scales[path], noises[path])
    atol = np.where(estimate.kinked, UNCHECKED, rounded_up(inputs.joined(atols) + estimate.slack))
    return atol, inputs.joined(scales)


def with_gradients(module: Module, candidate: Candidate, case: Case, random: Random, most_colours: int | None) -> Case:
    floats = {path: buffer for path, buffer in candidate.memory.buffers.items() if buffer.type.is_float}
    read = {path: candidate.own(buffer.read_before_writing) for path, buffer in floats.items()}
    inputs = Layout({path: case.args[path] for path in floats if read[path].any()})
    outputs = Layout({path: data for path, data in case.expected.items() if path in floats})
    differences = (
        Differences(module, candidate, inputs, outputs, most_colours) if inputs.size and outputs.size else None
    )
    if differences is None or not differences.input.size:
        raise UnsupportedError("no float array is read that reaches a float output")
    overwritten = _overwritten(module, candidate, case)
    output_grads, estimate = _estimate(differences, case, random)
    atol, scale = _tolerances(module, inputs, estimate, TOLERANCES[candidate.memory.lanes.narrowest_float][1])

    grads = {path: data.astype(case.args[path].dtype) for path, data in inputs.split(estimate.grads).items()}
    if not all(np.isfinite(data).all() for data in grads.values()):
        raise UnsupportedError("no inputs were found at which the gradients are finite")
    # An unread cell of a written array merely hands its gradient through, which shows nothing.
    is_read = inputs.joined({path: np.repeat(read[path], data.size // len(read[path])) for path, data in grads.items()})
    moving = (estimate.size > 0) & (is_read > 0)
    sharp = moving & (atol <= SHARP * scale)
    if estimate.kinked.sum() > moving.sum():
        raise UnsupportedError("no inputs were found at which the kernel is smooth")
    # Such gradients cannot show that an adjoint is right, but they may still show that it is wrong.
    swamped = sharp.sum() < _LEAST_SHARP * moving.sum()
    if not swamped and not (moving & (np.abs(estimate.grads) > 10 * atol)).any():
        raise UnsupportedError("no inputs were found at which the gradients differ from zeros")
    atols = {**case.atols, "expected_grads": inputs.split(np.where(differences.skipped, UNCHECKED, atol))}
    note = "rounding swamps the gradient on the inputs found" if swamped else None
    return replace(
        case, note=note, output_grads=output_grads, expected_grads=grads, atols=atols, overwritten=overwritten
    )
