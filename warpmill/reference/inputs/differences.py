"""Finite differences of a kernel's outputs by its inputs, from exact runs of the reference.

Inputs that affect no output in common get the same colour and are moved in the same trial, so most kernels need a few
trials and not thousands.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from warpmill.reference.builtins.derivatives import STEP
from warpmill.reference.case import Arrays
from warpmill.reference.compare import (
    typical_size,
)
from warpmill.reference.inputs.candidates import Candidate, repeated, run_like
from warpmill.reference.inputs.sampling import Random, signed_fractions
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Mode
from warpmill.reference.machine.memory import ATOMICS, USE
from warpmill.reference.machine.types import Data

# The limits on the size of one run. That for tiles is lower, since each lane holds whole tiles.
_MAX_LANES, _MAX_TILED_LANES = 16384, 1024
_MAX_NUMBERS = 4_000_000
# Long enough that half of it still leaves a guard such as `length < 1e-6`, inside which a gradient is often lost.
_STEP_AT_EDGES = 2.0**-17
# An input is at a kink, and has no gradient to expect, if the slopes on its two sides differ by more than this share.
KINK = 1e-3


class Layout:
    """Maps several arrays to one flat vector, and back."""

    def __init__(self, arrays: Mapping[str, Data]) -> None:
        ends = np.cumsum([0, *(data.size for data in arrays.values())])
        self.size, self._shapes = int(ends[-1]), {path: data.shape for path, data in arrays.items()}
        self.slices = {path: slice(ends[n], ends[n + 1]) for n, path in enumerate(arrays)}

    def joined(self, arrays: Mapping[str, Data]) -> Data:
        return np.concatenate([arrays[path].ravel() for path in self.slices]).astype(np.float64)

    def split(self, vector: Data) -> dict[str, Data]:
        return {path: vector[part].reshape(self._shapes[path]) for path, part in self.slices.items()}


class Differences:
    """Finite differences of all outputs by all inputs. `most_colours` limits the trials by skipping some inputs."""

    def __init__(
        self,
        module: Module,
        candidate: Candidate,
        inputs: Layout,
        outputs: Layout,
        most_colours: int | None,
        at_edges: bool,
    ) -> None:
        self.at_edges, self._step = at_edges, _STEP_AT_EDGES if at_edges else STEP
        self._module, self._candidate, self.inputs, self.outputs = module, candidate, inputs, outputs
        # The size of each input, rounded to a power of two. Its step is in proportion to that.
        sizes = np.abs(inputs.joined(candidate.args))
        plain = (sizes == 0) | ((sizes > 0.05) & (sizes < 4))
        self.scales = np.where(plain, 1.0, 2.0 ** np.round(np.log2(np.where(plain, 1.0, sizes))))
        # For each thread, a bit set of the outputs that it writes.
        self._written_by: dict[int, int] = {}
        reach = self._reach()
        colours = _colours(reach, inputs.size)
        self._colours = colours if most_colours is None else _subsampled(colours, most_colours)
        self.skipped = (colours >= 0) & (self._colours < 0)
        pairs = [(n, _set_bits(bits, outputs.size)) for n, bits in reach.items() if not self.skipped[n]]
        # Each pair of an input and an output that it may affect.
        self.input = np.concatenate([np.full(len(found), position) for position, found in pairs] or [np.zeros(0, int)])
        self.output = np.concatenate([found for _, found in pairs] or [np.zeros(0, int)])

    def _numbers(self, layout: Layout, path: str, cell: int) -> range:
        width = math.prod(self._candidate.memory.buffers[path].type.shape)
        return range(start := int(layout.slices[path].start) + cell * width, start + width)

    def _reach(self) -> dict[int, int]:
        """For each input, return a bit set of the outputs that it may affect: those of the threads that read it."""
        candidate, written_by, reach = self._candidate, self._written_by, dict[int, int]()

        def bits(path: str, cell: int) -> int:
            numbers = self._numbers(self.outputs, path, cell)
            return ((1 << len(numbers)) - 1) << numbers.start

        def touches(path: str, kinds: tuple[str, ...]) -> set[tuple[int, int]]:
            # A step off an edge may make a thread write where it did not.
            trials = range(candidate.memory.lanes.trials) if self.at_edges and "store" in kinds else [candidate.trial]
            found = (replace(candidate, trial=trial).touches(path, kinds) for trial in trials)
            return {pair for cells, threads in found for pair in zip(cells.tolist(), threads.tolist(), strict=True)}

        for path in self.outputs.slices:
            for cell, thread in touches(path, ("store", *ATOMICS)):
                written_by[thread] = written_by.get(thread, 0) | bits(path, cell)
        for path in self.inputs.slices:
            # A cell of an array that is also an output may keep its value, and so affects itself.
            count = len(candidate.own(candidate.memory.buffers[path].written))
            cells = {cell: bits(path, cell) for cell in range(count)} if path in self.outputs.slices else {}
            for cell, thread in touches(path, (USE,)):
                cells[cell] = cells.get(cell, 0) | written_by.get(thread, 0)
            reach |= {
                n: cells[cell] for cell in sorted(cells) if cells[cell] for n in self._numbers(self.inputs, path, cell)
            }
        return reach

    def slopes(self, noise: Random | None = None, runs: int = 1) -> tuple[Data, Data]:
        """Return the slopes above and below each input, by run and by pair of an input and an output."""
        colours, dim = int(self._colours.max()) + 1, self._candidate.dim
        numbers = sum(data.size for data in self._candidate.args.values())
        lanes = _MAX_TILED_LANES if self._module.uses_tiles else _MAX_LANES
        batch = max(1, min(lanes // math.prod(dim), _MAX_NUMBERS // numbers) // (2 * runs))
        # The noisy runs use another step, so they also show the truncation error where the kernel curves sharply.
        steps = self.scales * (self._step if noise is None else self._step / 2)
        sides, pair_colours = np.zeros((2, runs, len(self.input))), self._colours[self.input]
        for first in range(0, colours, batch):
            results = self._run(range(first, min(colours, first + batch)), steps, noise, runs)
            (pairs,) = np.nonzero((pair_colours >= first) & (pair_colours < first + batch))
            trial, output = 2 * (pair_colours[pairs] - first) + 1, self.output[pairs]
            for side, sign in enumerate((1, -1)):
                moved, unmoved = results[:, trial + side, output], results[:, 0, output]
                change = np.where(moved == unmoved, 0.0, moved - unmoved)
                sides[side][:, pairs] = sign * change / steps[self.input[pairs]]
        return sides[0], sides[1]

    def _run(self, colours: range, steps: Data, noise: Random | None, runs: int) -> Data:
        """Return the outputs by run and trial. The first trial is unmoved; then each colour moves up and down."""
        moved = np.tile(self.inputs.joined(self._candidate.args), (2 * len(colours) + 1, 1))
        (positions,) = np.nonzero((self._colours >= colours.start) & (self._colours < colours.stop))
        for side, sign in enumerate((1, -1)):
            moved[2 * (self._colours[positions] - colours.start) + 1 + side, positions] += sign * steps[positions]
        return self._outputs_at(moved, noise, runs)

    def _outputs_at(
        self, inputs: Data, noise: Random | None = None, runs: int = 1, others: Arrays | None = None
    ) -> Data:
        """Return the outputs by run and trial, given each trial's inputs, and any other arguments that vary."""
        count, moved = len(inputs), np.tile(inputs, (runs, 1))
        trials = repeated(self._candidate.args, len(moved)) | (others or {})
        trials |= {path: moved[:, part].reshape(trials[path].shape) for path, part in self.inputs.slices.items()}
        memory = run_like(self._module, self._candidate.launch, trials, Mode(exact=True, noise=noise, group_size=count))
        results = np.concatenate([memory.buffers[p].data.reshape(len(moved), -1) for p in self.outputs.slices], axis=1)
        # A step into another branch gives no slope, even if both sides agree, as those of `1 / x if x != 0` do.
        # At edges such steps are the very point, and `rough_inputs` tells a jump from a slope.
        lanes = memory.lanes
        changed = lanes.changed_branch & (not self.at_edges)
        for trial, thread in zip(lanes.trial[changed], lanes.thread[changed], strict=True):
            results[trial, _set_bits(self._written_by.get(thread, 0), self.outputs.size)] = np.nan
        return results.reshape(runs, count, -1)

    def rough_inputs(self, kinked: Data, slopes: Data, bends: Data, random: Random) -> Data:
        """Mark the inputs of every thread whose results are not differentiable, which has no gradient to expect.

        Such a thread has a kink or a pole in some input, or its slopes do not add up when all inputs move at once, as
        those of `min(abs(x), abs(y))` do not at zero.
        """
        rough = self._of_same_threads(kinked)
        directions = np.where(rough, 0.0, signed_fractions(random, (2, self.inputs.size), 1.0))
        directions *= np.minimum(self.scales, 1)
        directions = np.concatenate((directions, -directions))
        *found, up, down = self._slopes_along(directions, random)
        bent = ~(np.abs(up + down) <= KINK * (np.abs(up) + 1))

        def by_output(terms: Data) -> Data:
            return np.bincount(self.output, np.where(rough[self.input], 0.0, terms), self.outputs.size)

        for direction, slope in zip(directions[:, self.input], found, strict=True):
            size = by_output(np.abs(slopes * direction))
            # A one-sided difference is off by the curvature, which the two sides of each input have shown.
            curvature = by_output(bends * np.abs(direction) / np.maximum(self.scales, 1)[self.input])
            allowed = KINK * (size / 10 + typical_size(size)) + 10 * curvature
            bent |= ~(np.abs(slope - by_output(slopes * direction)) <= allowed)
        rough[self.input[bent[self.output]]] = True
        return rough

    def _slopes_along(self, directions: Data, random: Random) -> Data:
        """Return the outputs' one-sided slopes along each direction of the inputs.

        Two more follow, in which only the floats that are passed by value move, up and down. They too may be at a pole.
        """
        unmoved = np.zeros((1, self.inputs.size))
        steps = self._step * np.concatenate((unmoved, directions, unmoved, unmoved))
        by_value, signs = {}, [0] * (len(steps) - 2) + [1, -1]
        for leaf in (leaf for leaf in self._module.leaves if leaf.type.is_float and not leaf.rank):
            value = self._candidate.args[leaf.path].astype(float)
            step = self._step * signed_fractions(random, value.shape, 1.0) * np.where(value == 0, 1.0, value)
            by_value[leaf.path] = value + np.multiply.outer(signs, step)
        outputs = self._outputs_at(self.inputs.joined(self._candidate.args) + steps, others=by_value)[0]
        return np.asarray(np.where(outputs[1:] == outputs[0], 0.0, outputs[1:] - outputs[0]) / self._step)

    def _of_same_threads(self, marked: Data) -> Data:
        """Mark also the other inputs of the threads that read a marked one."""
        loads = {path: self._candidate.touches(path, ("load",)) for path in self.inputs.slices}
        marked, threads = marked.copy(), np.zeros(math.prod(self._candidate.dim), bool)
        by_cell = {
            path: marked[part].reshape(-1, len(self._numbers(self.inputs, path, 0)))
            for path, part in self.inputs.slices.items()
        }
        for path, (cells, readers) in loads.items():
            threads[readers[by_cell[path][cells].any(axis=1)]] = True
        for path, (cells, readers) in loads.items():
            by_cell[path][cells[threads[readers]]] = True
        return marked


def _colours(reach: Mapping[int, int], size: int) -> Data:
    """Colour the inputs so that those of one colour affect no output in common. Those that affect none get -1."""
    colours, taken = np.full(size, -1), list[int]()
    # An input need not try again the colours that an earlier one with the same outputs could not take.
    passed: dict[int, int] = {}
    for position, bits in reach.items():
        colour = next((n for n in range(passed.get(bits, 0), len(taken)) if not taken[n] & bits), len(taken))
        taken += [0] * (colour == len(taken))
        taken[colour] |= bits
        colours[position] = passed[bits] = colour
    return colours


def _subsampled(colours: Data, most: int) -> Data:
    """Keep at most `most` evenly spaced colours, including the first and the last, and renumber them."""
    kept = np.unique(np.linspace(0, max(0, colours.max()), most).round())
    return np.where(np.isin(colours, kept), np.searchsorted(kept, colours), -1)


def _set_bits(bits: int, size: int) -> Data:
    packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little"))
