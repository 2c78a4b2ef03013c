"""Finite differences of a kernel's outputs by its inputs, from exact runs of the reference.

Inputs that affect no output in common get the same colour and are moved in the same trial, so most kernels need a few
trials and not thousands.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np

from warpmill.reference.builtins.derivatives import STEP
from warpmill.reference.case import Arrays
from warpmill.reference.compare import typical_size
from warpmill.reference.inputs.candidates import Candidate, repeated, run_like
from warpmill.reference.inputs.sampling import Random, signed_fractions
from warpmill.reference.language.module import Module
from warpmill.reference.machine.lanes import Mode
from warpmill.reference.machine.memory import ATOMICS, USE
from warpmill.reference.machine.per_lane import all_of, any_of, in_any_part
from warpmill.reference.machine.types import Data

# The limits on the size of one run. That for tiles is lower, since each lane holds whole tiles.
_MAX_LANES, _MAX_TILED_LANES = 16384, 1024
_MAX_NUMBERS = 4_000_000
# Long enough that half of it still leaves a guard such as `length < 1e-6`, inside which a gradient is often lost.
_STEP_AT_EDGES = 2.0**-17
# An input is at a kink, and has no gradient to expect, if the slopes on its two sides differ by more than this share.
KINK = 1e-3
# For each run, the sides to which it moves every input: 1 is up, and -1 is down.
Signs = Sequence[Sequence[int]]


class Layout:
    """Maps several arrays to one flat vector, and back."""

    def __init__(self, arrays: Mapping[str, Data]) -> None:
        ends = [0, *accumulate(data.size for data in arrays.values())]
        self.size, self._shapes = ends[-1], {path: data.shape for path, data in arrays.items()}
        self.slices = {path: slice(ends[n], ends[n + 1]) for n, path in enumerate(arrays)}

    def joined(self, arrays: Mapping[str, Data]) -> Data:
        return np.concatenate([arrays[path] for path in self.slices], axis=None, dtype=np.float64)

    def split(self, vector: Data) -> dict[str, Data]:
        """Undo `joined`. Any axes before the vector's last are kept."""
        before = vector.shape[:-1]
        return {path: vector[..., part].reshape(before + self._shapes[path]) for path, part in self.slices.items()}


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
        # The threads that a step has so far taken into another branch.
        self._branching = np.zeros(math.prod(candidate.dim), bool)
        reach = self._reach()
        colours = _colours(reach, inputs.size)
        self._colours = colours if most_colours is None else _subsampled(colours, most_colours)
        self.skipped = (colours >= 0) & (self._colours < 0)
        if most_colours is not None:
            reach = {position: bits for position, bits in reach.items() if not self.skipped[position]}
        # Each pair of an input and an output that it may affect.
        self.input, self.output = _pairs(reach, outputs.size)

    def _numbers(self, layout: Layout, path: str, cell: int) -> range:
        width = math.prod(self._candidate.memory.buffers[path].type.shape)
        return range(start := layout.slices[path].start + cell * width, start + width)

    def _reach(self) -> dict[int, int]:
        """For each input, return a bit set of the outputs that it may affect: those of the threads that read it."""
        candidate, written_by, reach = self._candidate, self._written_by, dict[int, int]()

        def bits(path: str, cells: Iterable[int]) -> list[int]:
            first = self._numbers(self.outputs, path, 0)
            of_first, width = ((1 << len(first)) - 1) << first.start, len(first)
            return [of_first << cell * width for cell in cells]

        def touches(path: str, kinds: tuple[str, ...]) -> set[tuple[int, int]]:
            # A step off an edge may make a thread write where it did not.
            cells, threads = candidate.touches(path, kinds, in_any_trial=self.at_edges and "store" in kinds)
            return set(zip(cells.tolist(), threads.tolist(), strict=True))

        for path in self.outputs.slices:
            writes = touches(path, ("store", *ATOMICS))
            for (_, thread), own in zip(writes, bits(path, (cell for cell, _ in writes)), strict=True):
                written_by[thread] = written_by.get(thread, 0) | own
        for path in self.inputs.slices:
            # A cell of an array that is also an output may keep its value, and so affects itself.
            count = math.prod(candidate.memory.buffers[path].shape)
            cells = dict(enumerate(bits(path, range(count)))) if path in self.outputs.slices else {}
            for cell, thread in touches(path, (USE,)):
                cells[cell] = cells.get(cell, 0) | written_by.get(thread, 0)
            start, width = (first := self._numbers(self.inputs, path, 0)).start, len(first)
            reach |= {start + cell * width + n: own for cell, own in sorted(cells.items()) if own for n in range(width)}
        return reach

    def slopes(self, signs: Signs, noise: Random | None = None, only: Data | None = None) -> Data:
        """Return one-sided slopes by run, by side, and by pair of an input and an output.

        With `only`, just the inputs that it marks are moved, and the slopes of the others are zero.
        """
        colouring = self._colours if only is None else _renumbered(np.where(only, self._colours, -1))
        (runs, sides), colours, dim = (len(signs), len(signs[0])), int(colouring.max()) + 1, self._candidate.dim
        numbers = sum(data.size for data in self._candidate.args.values())
        lanes = _MAX_TILED_LANES if self._module.uses_tiles else _MAX_LANES
        batch = max(1, min(lanes // math.prod(dim), _MAX_NUMBERS // numbers) // (sides * runs))
        # The noisy runs use another step, so they also show the truncation error where the kernel curves sharply.
        steps = np.multiply.outer(signs, self.scales * (self._step if noise is None else self._step / 2))
        slopes, pair_colours = np.zeros((runs, sides, len(self.input))), colouring[self.input]
        for first in range(0, colours, batch):
            results = self._run(colouring - first, min(batch, colours - first), steps, noise).reshape(runs, -1)
            (pairs,) = ((pair_colours >= first) & (pair_colours < first + batch)).nonzero()
            output, trial = self.output[pairs], sides * (pair_colours[pairs] - first) + 1
            unmoved = results.take(output, axis=1)
            for side in range(sides):
                moved = results.take((trial + side) * self.outputs.size + output, axis=1)
                step = steps[:, side].take(self.input[pairs], axis=1)
                slopes[:, side, pairs] = np.where(moved == unmoved, 0.0, moved - unmoved) / step
        return slopes

    def _run(self, colouring: Data, colours: int, steps: Data, noise: Random | None) -> Data:
        """Return the outputs by run and trial. The first trial is unmoved; then each colour moves to each side."""
        runs, sides, _ = steps.shape
        moved = np.full((runs, sides * colours + 1, self.inputs.size), self.inputs.joined(self._candidate.args))
        (positions,) = ((colouring >= 0) & (colouring < colours)).nonzero()
        for side in range(sides):
            moved[:, sides * colouring[positions] + 1 + side, positions] += steps[:, side, positions]
        return self._outputs_at(moved, noise)

    def _outputs_at(self, inputs: Data, noise: Random | None = None, others: Arrays | None = None) -> Data:
        """Return the outputs by run and trial, given the inputs likewise, and any other arguments that vary."""
        (runs, count, _), moved = inputs.shape, inputs.reshape(-1, self.inputs.size)
        fixed = {path: data for path, data in self._candidate.args.items() if path not in self.inputs.slices}
        trials = repeated(fixed, len(moved)) | (others or {})
        trials |= self.inputs.split(moved)
        memory = run_like(self._module, self._candidate.launch, trials, Mode(exact=True, noise=noise, group_size=count))
        results = np.concatenate([memory.buffers[p].data.reshape(len(moved), -1) for p in self.outputs.slices], axis=1)
        # A step into another branch gives no slope, even if both sides agree, as those of `1 / x if x != 0` do.
        # At edges such steps are the very point, and `rough_inputs` tells a jump from a slope.
        lanes = memory.lanes
        self._branching[lanes.thread[lanes.changed_branch]] = True
        for lane in () if self.at_edges else lanes.changed_branch.nonzero()[0]:
            written = self._written_by.get(lanes.thread[lane], 0)
            results[lanes.trial[lane], _set_bits(written, self.outputs.size)] = np.nan
        return results.reshape(runs, count, -1)

    def rough_inputs(self, kinked: Data, slopes: Data, bends: Data, random: Random) -> Data:
        """Mark the inputs of every thread whose results are not differentiable, which has no gradient to expect.

        Such a thread has a kink or a pole in some input, or its slopes do not add up when all inputs move at once, as
        those of `min(abs(x), abs(y))` do not at zero.
        """
        rough = self.of_same_threads(kinked)
        if all_of(left_out := rough[self.input]):
            return rough
        directions = np.where(rough, 0.0, signed_fractions(random, (2, self.inputs.size), 1.0))
        directions *= np.minimum(self.scales, 1)
        *found, up, down = self._slopes_along(np.concatenate((directions, -directions)), random)
        bent = ~(np.abs(up + down) <= KINK * (np.abs(up) + 1))

        def by_output(terms: Data) -> Data:
            return np.bincount(self.output, np.where(left_out, 0.0, terms), self.outputs.size)

        for direction, ahead, back in zip(directions[:, self.input], found[:2], found[2:], strict=True):
            size = by_output(np.abs(slopes * direction))
            # A one-sided difference is off by the curvature, which the two sides of each input have shown.
            curvature = by_output(bends * np.abs(direction) / np.maximum(self.scales, 1)[self.input])
            allowed = KINK * (size / 10 + typical_size(size)) + 10 * curvature
            expected = by_output(slopes * direction)
            bent |= ~((np.abs(ahead - expected) <= allowed) & (np.abs(back + expected) <= allowed))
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
        outputs = self._outputs_at(self.inputs.joined(self._candidate.args) + steps[None], others=by_value)[0]
        return np.asarray(np.where(outputs[1:] == outputs[0], 0.0, outputs[1:] - outputs[0]) / self._step)

    def changes_a_branch(self, marked: Data) -> bool:
        """Tell whether a step has so far changed a branch in a thread that reads a marked input."""
        return any_of(self._branching) and any_of(self._branching & self._readers(marked))

    def _by_cell(self, marked: Data, path: str) -> Data:
        return marked[self.inputs.slices[path]].reshape(-1, len(self._numbers(self.inputs, path, 0)))

    @cached_property
    def _loads(self) -> dict[str, tuple[Data, Data]]:
        return {path: self._candidate.touches(path, ("load",)) for path in self.inputs.slices}

    def _readers(self, marked: Data) -> Data:
        """Mark the threads that read a marked input."""
        threads = np.zeros(math.prod(self._candidate.dim), bool)
        for path, (cells, readers) in self._loads.items():
            threads[readers[in_any_part(self._by_cell(marked, path))[cells]]] = True
        return threads

    def of_same_threads(self, marked: Data) -> Data:
        """Mark also the other inputs of the threads that read a marked one."""
        if not any_of(marked):
            return marked.copy()
        marked, threads = marked.copy(), self._readers(marked)
        for path, (cells, readers) in self._loads.items():
            self._by_cell(marked, path)[cells[threads[readers]]] = True
        return marked


def _colours(reach: Mapping[int, int], size: int) -> Data:
    """Colour the inputs so that those of one colour affect no output in common. Those that affect none get -1."""
    colours, taken = [-1] * size, list[int]()
    # An input need not try the colours that an earlier one with the same outputs took, or could not take.
    passed: dict[int, int] = {}
    for position, bits in reach.items():
        colour = passed.get(bits, 0)
        while colour < len(taken) and taken[colour] & bits:
            colour += 1
        if colour == len(taken):
            taken.append(0)
        taken[colour] |= bits
        colours[position], passed[bits] = colour, colour + 1
    return np.array(colours)


def _subsampled(colours: Data, most: int) -> Data:
    """Keep at most `most` evenly spaced colours, including the first and the last, and renumber them."""
    kept = np.unique(np.linspace(0, max(0, colours.max()), most).round())
    return np.where(np.isin(colours, kept), np.searchsorted(kept, colours), -1)


def _renumbered(colours: Data) -> Data:
    """Number the colours that are in use from 0."""
    return np.where(colours < 0, -1, np.searchsorted(np.bincount(colours[colours >= 0]).nonzero()[0], colours))


def _pairs(reach: Mapping[int, int], size: int) -> tuple[Data, Data]:
    """List each input with each of the outputs in its bit set, as two arrays."""
    affected = {bits: _set_bits(bits, size) for bits in set(reach.values())}
    outputs = [affected[bits] for bits in reach.values()]
    return np.array(list(reach), int).repeat(list(map(len, outputs))), np.concatenate([np.zeros(0, int), *outputs])


def _set_bits(bits: int, size: int) -> Data:
    packed = np.frombuffer(bits.to_bytes(size // 8 + 1, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little"))
