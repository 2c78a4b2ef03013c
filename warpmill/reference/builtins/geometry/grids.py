"""Hash grids. A query gives every point of the cells that it touches, however far the wrapping has carried it."""

import numpy as np

from warpmill.reference.builtins.geometry.bodies import VEC3, Bodies, bodies_of, within
from warpmill.reference.builtins.geometry.queries import Query, query_for
from warpmill.reference.builtins.registry import Call, builtin
from warpmill.reference.machine.handles import CELL_WIDTH, GRID_DIMS, HASH_GRID, ITEMS
from warpmill.reference.machine.numeric import Numeric
from warpmill.reference.machine.types import FLOAT, INT, Data, UnsupportedError

_DIMS = np.array(GRID_DIMS)


def _cells(grid: Bodies) -> Data:
    return np.asarray(np.floor(grid.whole("points") / CELL_WIDTH) % _DIMS)


@builtin("hash_grid_query")
def _neighbours(call: Call, id: Numeric, point: Numeric, max_dist: Numeric, group: Numeric | None = None) -> Query:
    if point.type != VEC3:
        raise UnsupportedError(f"a hash grid of {point.type.dtype}")
    lanes, grid = call.lanes, bodies_of(call, id, HASH_GRID)
    middle, reach = point.data / CELL_WIDTH, max_dist.data[:, None] / CELL_WIDTH
    lanes.fault("a negative distance to search", reach < 0)
    # Warp clamps a cell's coordinates to int32.
    lanes.fault("a point too far out for a hash grid", np.abs(middle) > 1e6)
    goes_round, low, high = 2 * reach > _DIMS, middle - reach, middle + reach
    for end in (low, high):
        lanes.edge(FLOAT, np.where(goes_round, 0, end - np.round(end)), 1 + np.abs(middle))
    first, last = np.floor(low)[:, None], np.floor(high)[:, None]
    found = (goes_round[:, None] | ((_cells(grid) - first) % _DIMS <= last - first)).all(axis=2)
    return query_for(call, found if group is None else found & (grid.whole("groups") == group.data[:, None]))


@builtin("hash_grid_point_id")
def _point_id(call: Call, id: Numeric, index: Numeric) -> Numeric:
    """The grid keeps its points by cell, with x varying fastest."""
    cells = _cells(bodies_of(call, id, HASH_GRID))
    stored = np.argsort(cells @ np.cumprod((1, *GRID_DIMS[:2])), axis=1)
    return Numeric(INT, stored[np.arange(len(stored)), within(call.lanes, index.data, ITEMS)].astype(np.int32))
