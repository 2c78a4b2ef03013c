"""Volumes: read and sample their values or the arrays that they index, and convert between their two spaces."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from warpmill.reference.builtins.geometry.bodies import VEC3, Bodies
from warpmill.reference.builtins.geometry.interpolation import Cell, Field, closest, dense_field
from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.machine.arrays import View
from warpmill.reference.machine.handles import FIRST_HANDLE, body_of, is_handle
from warpmill.reference.machine.numeric import Numeric, constant, integers, numeric, rounded
from warpmill.reference.machine.per_lane import spread, stack
from warpmill.reference.machine.types import DIGITS, FLOAT, INT, VOLUME_FILTERS, Data, Tensor, UnsupportedError
from warpmill.reference.machine.values import Static, Value
from warpmill.reference.machine.voxels import (
    ANY_VOLUME,
    FIRST_VOXEL,
    INDEX_GRID,
    INDEX_SHAPE,
    VOLUME_KINDS,
    VOLUME_SHAPE,
    VOXEL_COUNT,
)

_CLOSEST, _LINEAR = VOLUME_FILTERS["CLOSEST"], VOLUME_FILTERS["LINEAR"]
_SUFFIX_TYPES = {"f": FLOAT, "v": VEC3, "i": INT}


def _volumes(call: Call, id: Numeric, kind: str | None) -> Bodies:
    """Look up each lane's volume, and record its kind. A call that suits every kind gives none."""
    lanes, memory = call.lanes, call.memory
    numbers = id.in_every_lane(lanes).astype(np.int64)
    valid = is_handle(numbers)
    lanes.fault("a number used as a volume that is none", ~valid)
    for handle in np.unique(numbers[valid & lanes.active]).tolist():
        known = memory.handles.setdefault(handle, kind or ANY_VOLUME)
        if known == ANY_VOLUME:
            memory.handles[handle] = kind or known
        elif known not in ((kind,) if kind else (INDEX_GRID, *VOLUME_KINDS.values())):
            lanes.fault("one handle used for two kinds of geometry", numbers == handle)
    handles, which = np.unique(np.where(valid, numbers, FIRST_HANDLE), return_inverse=True)
    return Bodies(lanes=lanes, kind=kind or INDEX_GRID, handles=handles, which=which)


@dataclass(frozen=True, kw_only=True)
class _Grid:
    """A field, and the box of voxels outside which it is constant."""

    type: Tensor
    field: Field
    first: int
    shape: tuple[int, ...]

    def holds(self, position: Data, margin: float = 0.0) -> Data:
        """Tell whether each position is between the box's first and last voxels, or within a margin of them."""
        offset = position - self.first
        return np.asarray(((offset >= -margin) & (offset <= np.array(self.shape) - 1 + margin)).all(axis=-1))

    def is_near(self, position: Data) -> Data:
        return self.holds(position, 1.5)


def _value_grid(call: Call, id: Numeric, dtype: Static | None) -> _Grid:
    """Return the volume's own values. Their type comes from `dtype`, or else from the end of the builtin's name."""
    type_ = tensor_type(dtype, _SUFFIX_TYPES.get(call.name.rpartition("_")[2], FLOAT))
    if type_ not in VOLUME_KINDS:
        raise UnsupportedError(f"a volume of {type_.kind}s of {type_.dtype}, which Warp cannot allocate")
    volumes = _volumes(call, id, VOLUME_KINDS[type_])
    field = dense_field(volumes.stacked("values"), volumes.which, volumes.stacked("background"), FIRST_VOXEL)
    return _Grid(type=type_, field=field, first=FIRST_VOXEL, shape=VOLUME_SHAPE)


@cache
def _numbered(handle: int) -> Data:
    """Return the index of each voxel in an index grid's box, or -1 where it has none."""
    numbers = np.full(INDEX_SHAPE, -1)
    numbers[*body_of(handle, INDEX_GRID)["voxels"].T] = np.arange(VOXEL_COUNT)
    return numbers


def _indices(call: Call, id: Numeric) -> Field:
    grids = _volumes(call, id, INDEX_GRID)
    boxes = np.stack([_numbered(int(handle)) for handle in grids.handles])
    return dense_field(boxes, grids.which, np.full(len(boxes), -1))


def _indexed_grid(call: Call, id: Numeric, voxel_data: View, background: Numeric) -> _Grid:
    lanes, indices = call.lanes, _indices(call, id)

    def corner(index: Data) -> Data:
        entered, lanes.active = lanes.active, lanes.active & (index >= 0)
        found = numeric(voxel_data.cell(lanes, (integers(np.maximum(index, 0)),)).loaded()).data
        lanes.active = entered
        return np.where(spread(index >= 0, found), found, background.data)

    def field(points: Data) -> Data:
        return np.stack([corner(index) for index in indices(points).T], axis=1)

    return _Grid(type=background.type, field=field, first=0, shape=INDEX_SHAPE)


def _sampled(call: Call, grid: _Grid, uvw: Numeric, mode: Numeric, grad_position: int | None = None) -> Numeric:
    """Sample a grid with each lane's filter. With `grad_position`, that argument receives the slopes."""
    lanes, entered = call.lanes, call.lanes.active
    position, is_linear = uvw.in_every_lane(lanes), mode.in_every_lane(lanes) == _LINEAR
    lanes.fault("a sampling mode that is neither CLOSEST nor LINEAR", ~is_linear & (mode.data != _CLOSEST))
    lanes.fault("linear sampling of integers", is_linear & (not grid.type.is_float))
    lanes.reach((call.site, "inside"), grid.holds(position, 0.5))
    if mode.literal is None:
        lanes.reach((call.site, "linear"), is_linear)
    # The weights are float32 even in a volume of float64.
    lanes.fewest_digits = min(lanes.fewest_digits, DIGITS[FLOAT.dtype])
    value = np.zeros((len(position), *grid.type.shape), np.int64)
    slopes = np.zeros((*value.shape, 3))
    if not is_linear.all():
        lanes.active = entered & ~is_linear
        value = closest(lanes, grid.field, position, grid.is_near)
    if is_linear.any():
        lanes.active = entered & is_linear
        cell = Cell(lanes, grid.field, position, grid.is_near)
        value = np.where(spread(is_linear, value), cell.value(), value)
        if grad_position is not None:
            slopes = np.where(spread(is_linear, slopes), cell.gradient(), 0.0)
    lanes.active = entered
    if grad_position is not None:
        type_ = Tensor("mat" if grid.type.shape else "vec", grid.type.dtype, slopes.shape[1:])
        call.update(grad_position, rounded(lanes, type_, slopes))
    return rounded(lanes, grid.type, value)


@builtin("volume_sample", "volume_sample_f", "volume_sample_v")
def _sample(call: Call, id: Numeric, uvw: Numeric, sampling_mode: Numeric, dtype: Static | None = None) -> Numeric:
    return _sampled(call, _value_grid(call, id, dtype), uvw, sampling_mode)


@builtin("volume_sample_i")
def _sample_integer(call: Call, id: Numeric, uvw: Numeric) -> Numeric:
    return _sample(call, id, uvw, constant(_CLOSEST))


@builtin("volume_sample_grad", "volume_sample_grad_f")
def _sample_with_slopes(
    call: Call, id: Numeric, uvw: Numeric, sampling_mode: Numeric, grad: Numeric, /, dtype: Static | None = None
) -> Numeric:
    return _sampled(call, _value_grid(call, id, dtype), uvw, sampling_mode, grad_position=3)


@builtin("volume_sample_index")
def _sample_array(
    call: Call, id: Numeric, uvw: Numeric, sampling_mode: Numeric, voxel_data: View, background: Numeric
) -> Numeric:
    return _sampled(call, _indexed_grid(call, id, voxel_data, background), uvw, sampling_mode)


@builtin("volume_sample_grad_index")
def _sample_array_with_slopes(
    call: Call, id: Numeric, uvw: Numeric, mode: Numeric, voxel_data: View, background: Numeric, grad: Numeric, /
) -> Numeric:
    return _sampled(call, _indexed_grid(call, id, voxel_data, background), uvw, mode, grad_position=5)


def _voxel(call: Call, *coordinates: Numeric) -> Data:
    return stack(*(each.in_every_lane(call.lanes) for each in coordinates)).astype(np.int64)[:, None]


@builtin("volume_lookup", "volume_lookup_f", "volume_lookup_v", "volume_lookup_i")
def _lookup(call: Call, id: Numeric, i: Numeric, j: Numeric, k: Numeric, dtype: Static | None = None) -> Numeric:
    grid, voxel = _value_grid(call, id, dtype), _voxel(call, i, j, k)
    call.lanes.reach((call.site, "inside"), grid.holds(voxel[:, 0]))
    return rounded(call.lanes, grid.type, grid.field(voxel)[:, 0])


@builtin("volume_lookup_index")
def _lookup_index(call: Call, id: Numeric, i: Numeric, j: Numeric, k: Numeric) -> Numeric:
    index = _indices(call, id)(_voxel(call, i, j, k))[:, 0]
    call.cover_both("active", index >= 0)
    return integers(index)


@builtin("volume_voxel_count")
def _voxel_count(call: Call, id: Numeric) -> Numeric:
    _volumes(call, id, INDEX_GRID)
    return integers(np.array([VOXEL_COUNT]))


@builtin("volume_index_to_world", "volume_index_to_world_dir")
def _to_world(call: Call, id: Numeric, uvw: Numeric) -> Numeric:
    volumes = _volumes(call, id, None)
    shift = 0.0 if call.name.endswith("_dir") else volumes.whole("translation")
    return rounded(call.lanes, uvw.type, uvw.data * volumes.whole("voxel_size") + shift)


@builtin("volume_world_to_index", "volume_world_to_index_dir")
def _to_index(call: Call, id: Numeric, xyz: Numeric) -> Numeric:
    volumes = _volumes(call, id, None)
    shift = 0.0 if call.name.endswith("_dir") else volumes.whole("translation")
    return rounded(call.lanes, xyz.type, (xyz.data - shift) / volumes.whole("voxel_size"))


@builtin("volume_store", "volume_store_f", "volume_store_v", "volume_store_i")
def _store(call: Call, *args: Value, **keywords: Value) -> None:
    raise UnsupportedError("a store into a volume, whose voxels are not compared after a launch")
