"""What rounding can do inside one builtin. The reference computes in float64 where Warp rounds at every step."""

from dataclasses import dataclass

import numpy as np

from warpmill.reference.machine.lanes import Lanes
from warpmill.reference.machine.types import FLOAT, Data, Tensor
from warpmill.reference.machine.values import spread


def largest(data: Data) -> Data:
    """Each lane's largest magnitude."""
    return np.asarray(np.abs(data).reshape(len(data), -1).max(axis=1))


@dataclass(slots=True)
class Precision:
    """The methods that add errors give their data back unchanged, unless the run has noise."""

    lanes: Lanes
    type: Tensor

    def edge(self, gap: Data, scale: Data | float = 1.0, among: Data | None = None) -> None:
        """As Lanes.edge. With `among`, only the lanes that take this path count."""
        self.lanes.edge(self.type, gap if among is None else np.where(spread(among, gap), gap, 0.0), scale)

    def clear_of(self, gap: Data, scale: Data | float = 1.0, among: Data | None = None) -> None:
        """For an edge inside a builtin, where a tie in float64 need not be one in Warp's arithmetic."""
        self.edge(np.where(gap == 0, np.finfo(np.float64).tiny, gap), scale, among)

    def rough(self, data: Data) -> Data:
        """A relative error in each number, and another in its slope, for the terms of an adjoint that cancel."""
        if self.lanes.noise is None or not self.type.is_float:
            return data
        return np.asarray(self.lanes.jittered(self.type, data) + self.change(data) * self._errors(data.shape))

    def blurred(self, data: Data, scale: Data | float) -> Data:
        """For numbers, zeros too, that are left over from terms as large as `scale`."""
        if self.lanes.noise is None:
            return data
        return np.asarray(data + spread(np.atleast_1d(scale), data) * self._errors(data.shape))

    def tilted(self, data: Data, operand: Data, slope: Data | float) -> Data:
        """For derivatives by `operand` that an adjoint gets from terms as large as `slope`."""
        if self.lanes.noise is None or len(operand) == 1:
            return data
        change = self.change(operand).reshape(len(operand), -1, 1)
        errors = (change * self._errors((*change.shape[:2], data[0].size))).sum(axis=1).reshape(data.shape)
        return np.asarray(data + spread(np.nan_to_num(np.atleast_1d(slope), posinf=0.0), data) * errors)

    def change(self, data: Data) -> Data:
        """From the trial at which finite differences start."""
        change = self.lanes.change(data)
        return np.where(np.isfinite(change), change, 0.0)

    def _errors(self, shape: tuple[int, ...]) -> Data:
        """Of up to one unit in the last place of 1. Drawn as float32's, since 1 plus one of float64's is often 1."""
        errors = self.lanes.jittered(FLOAT, np.ones(shape)) - 1
        return np.asarray(errors * (float(np.finfo(self.type.dtype).eps) / float(np.finfo(FLOAT.dtype).eps)))
