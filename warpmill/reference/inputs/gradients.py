"""Adding to a test case the gradients that a user of `wp.Tape` must get."""

from dataclasses import replace

import numpy as np

from warpmill.reference.case import UNCHECKED, Arrays, Case
from warpmill.reference.inputs.candidates import Candidate
from warpmill.reference.inputs.differences import Differences, Layout
from warpmill.reference.inputs.sampling import Random, signed_fractions
from warpmill.reference.inputs.tolerances import NOISE_MARGIN, SHARP, TOLERANCES, of_cell, rounded_up, typical
from warpmill.reference.language.interpreter import run
from warpmill.reference.language.module import Module
from warpmill.reference.language.statements import ENDLESS
from warpmill.reference.machine.types import Data, UnsupportedError

_NOISY_RUNS = 3
# The slopes on an input's two sides differ by more than this share at a kink, where there is no gradient to expect.
_KINK = 1e-3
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
    """Random, and scaled so that no steep output drowns another's share of a gradient."""
    weights = {}
    for path, slopes in outputs.split(steepest).items():
        values = case.expected[path]
        # A whole array that is flat beside its own values is flat by nature, and not by its unit.
        largest = max(slopes.max(), 1e-3 * float(np.abs(np.where(np.isfinite(values), values, 0)).max()))
        steepness = np.where(slopes > 30, slopes, largest if 0 < largest < 0.01 else 1.0)
        most = 2 if values.dtype.itemsize == 2 else 20
        exponents = np.clip(np.round(np.log10(steepness)), -most, most)
        weights[path] = (signed_fractions(random, values.shape, 1.0) / 10.0**exponents).astype(values.dtype)
    return weights


def with_gradients(module: Module, candidate: Candidate, case: Case, random: Random) -> Case:
    buffers = candidate.memory.buffers
    floats = {path: buffer for path, buffer in buffers.items() if buffer.type.is_float}
    inputs = Layout({path: case.args[path] for path, b in floats.items() if candidate.own(b.read_before_writing).any()})
    outputs = Layout({path: data for path, data in case.expected.items() if path in floats})
    differences = Differences(module, candidate, inputs, outputs) if inputs.size and outputs.size else None
    if differences is None or not differences.input.size:
        raise UnsupportedError("no float array is read that reaches a float output")
    overwritten = _overwritten(module, candidate, case)
    exact, source, sink = differences.slopes(), differences.input, differences.output
    slopes, bend = exact.central[0], np.abs(exact.above - exact.below)[0]

    steepest = np.zeros(outputs.size)
    np.maximum.at(steepest, sink, np.where(bend <= _KINK * np.abs(slopes), np.abs(slopes), 0.0))
    output_grads = _weights(random, outputs, case, steepest)
    weights = outputs.joined(output_grads)[sink]

    def total(terms: Data) -> Data:
        return np.bincount(source, terms, inputs.size)

    grads, size, bend = total(weights * slopes), total(np.abs(weights * slopes)), total(np.abs(weights) * bend)
    noise = np.max(
        [np.abs(total(weights * noisy) - grads) for noisy in differences.slopes(random, _NOISY_RUNS).central], axis=0
    )
    # An adjoint such as that of tanh is computed from the result, and is only as good as the result is.
    output_error = outputs.joined(case.atols["expected"])[sink] * (slopes != 0)
    inherited = total(np.abs(weights) * output_error) / differences.scales
    kinked = ~(bend <= _KINK * (size + typical(size[np.isfinite(size)])) + inherited) | ~np.isfinite(grads + noise)
    grads, size, slack = (np.where(kinked, 0.0, part) for part in (grads, size, inherited + bend))

    unit, leaves = TOLERANCES[candidate.memory.lanes.narrowest_float][1], {leaf.path: leaf for leaf in module.leaves}
    atols, noises = {}, inputs.split(np.where(kinked, 0.0, noise))
    for path, sizes in inputs.split(size).items():
        base = np.maximum(of_cell(leaves[path], sizes), typical(sizes, default=typical(size)))
        atols[path] = unit * base + NOISE_MARGIN * of_cell(leaves[path], noises[path])
    atol = np.where(kinked, UNCHECKED, rounded_up(inputs.joined(atols) + slack))

    expected_grads = {path: data.astype(case.args[path].dtype) for path, data in inputs.split(grads).items()}
    if not all(np.isfinite(data).all() for data in expected_grads.values()):
        raise UnsupportedError("no inputs were found at which the gradients are finite")
    # Leaving out what an untouched cell merely hands through.
    moving = size > 0
    moving &= np.concatenate(
        [
            np.repeat(read := candidate.own(buffers[path].read_before_writing), case.args[path].size // len(read))
            for path in inputs.slices
        ]
    )
    sharp = moving & (atol <= SHARP * np.maximum(size, typical(size[moving])))
    if kinked.sum() > sharp.sum():
        raise UnsupportedError("no inputs were found at which the kernel is smooth")
    if not (moving & (np.abs(grads) > 10 * atol)).any():
        raise UnsupportedError("no inputs were found at which the gradients differ from zeros")
    if sharp.sum() < _LEAST_SHARP * moving.sum():
        raise UnsupportedError("rounding swamps the gradient on the inputs found")
    all_atols = {**case.atols, "expected_grads": inputs.split(atol)}
    return replace(
        case, output_grads=output_grads, expected_grads=expected_grads, atols=all_atols, overwritten=overwritten
    )
