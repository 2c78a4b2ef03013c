"""Sample textures. Each has one level, coordinates that count texels, linear filtering, and a border of zeros."""

import numpy as np

from warpmill.records.warp_releases import textures_have_gradients
from warpmill.reference.builtins.geometry.interpolation import Cell, dense_field, in_box
from warpmill.reference.builtins.registry import Call, builtin, tensor_type
from warpmill.reference.machine.handles import FIRST_HANDLE, body_of, is_handle
from warpmill.reference.machine.numeric import Numeric, rounded
from warpmill.reference.machine.per_lane import stack
from warpmill.reference.machine.types import FLOAT, TEXTURE_RANKS, Data, UnsupportedError
from warpmill.reference.machine.values import Static
from warpmill.reference.machine.voxels import FINELY_SAMPLED

# A GPU's texture unit rounds its weights to multiples of one over this.
_WEIGHT_STEPS = 256


def _sample(call: Call, tex: Numeric, coordinates: Data, dtype: Static) -> Numeric:
    lanes, kind, type_ = call.lanes, tex.type.kind, tensor_type(dtype, FLOAT)
    if TEXTURE_RANKS.get(kind) != coordinates.shape[1]:
        raise UnsupportedError(f"wp.texture_sample of {tex.kind} at {coordinates.shape[1]} coordinates")
    if not textures_have_gradients():
        lanes.without_gradient = "wp.texture_sample is not differentiable in this version of Warp"
    numbers = tex.in_every_lane(lanes).astype(np.int64)
    valid = is_handle(numbers)
    lanes.fault("a sample of a texture that was never set", ~valid)
    handles, which = np.unique(np.where(valid, numbers, FIRST_HANDLE), return_inverse=True)
    texels = np.stack([body_of(int(handle), kind)["texels"] for handle in handles])
    texels = texels[..., : type_.shape[0]] if type_.shape else texels[..., 0]
    # The texels are stored with x last, and their centres lie at halves.
    position = np.broadcast_to(coordinates, (len(which), coordinates.shape[1]))[:, ::-1] - 0.5
    is_fine = (position * _WEIGHT_STEPS % 1 != 0).any(axis=1)
    for handle in np.unique(numbers[valid & is_fine & lanes.active]).tolist():
        call.memory.handles[handle] = FINELY_SAMPLED + kind
    shape = texels.shape[1 : 1 + position.shape[1]]
    lanes.reach((call.site, "inside"), in_box(position + 0.5, shape))
    field = dense_field(texels, which, np.zeros((len(handles), *type_.shape)))
    cell = Cell(lanes, field, position, lambda at: in_box(at + 1.5, tuple(length + 2 for length in shape)))
    return rounded(lanes, type_, cell.value())


# With a single level, `lod` changes nothing.
@builtin("texture_sample")
def _on_a_line(call: Call, tex: Numeric, u: Numeric, dtype: Static, lod: Numeric | None = None) -> Numeric:
    return _sample(call, tex, u.data.reshape(len(u.data), -1), dtype)


@builtin("texture_sample")
def _at_uv(call: Call, tex: Numeric, uv: Numeric, dtype: Static, lod: Numeric | None = None) -> Numeric:
    return _sample(call, tex, uv.data, dtype)


@builtin("texture_sample")
def _at_uvw(call: Call, tex: Numeric, uvw: Numeric, dtype: Static, lod: Numeric | None = None) -> Numeric:
    return _sample(call, tex, uvw.data, dtype)


@builtin("texture_sample")
def _at_two(call: Call, tex: Numeric, u: Numeric, v: Numeric, dtype: Static, lod: Numeric | None = None) -> Numeric:
    return _sample(call, tex, stack(u.data, v.data), dtype)


@builtin("texture_sample")
def _at_three(
    call: Call, tex: Numeric, u: Numeric, v: Numeric, w: Numeric, dtype: Static, lod: Numeric | None = None
) -> Numeric:
    return _sample(call, tex, stack(u.data, v.data, w.data), dtype)
