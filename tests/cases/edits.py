"""A small library for the edits to work on. The digest of derived kernels is taken over it, so it must not change."""

import warp as wp

STIFFNESS = wp.constant(40.0)


@wp.struct
class Ground:
    height: float
    friction: wp.array[float]


@wp.func
def softened(depth: float, limit: float):
    """Zero outside, and never more than the limit."""
    if depth <= 0.0:
        return 0.0
    depth = depth * depth
    if depth > limit:
        return limit
    return depth


@wp.func
def split(vel: wp.vec3, normal: wp.vec3):
    along = wp.dot(vel, normal)
    across = vel - normal * along
    return along, across


@wp.func
def deposit(totals: wp.array[float], idx: int, amount: float):
    if amount < 0.0:
        return
    wp.atomic_add(totals, idx % totals.shape[0], amount)


@wp.func
def flattened(v: wp.vec3):
    v[2] = 0.0
    return v


@wp.func
def weigh(value: float, scale: float):
    return value * scale + 1.0


@wp.func
def weigh(value: wp.vec3, scale: float):  # noqa: F811
    return weigh(wp.length(value), scale)


@wp.kernel
def press(
    pos: wp.array[wp.vec3],
    vel: wp.array[wp.vec3],
    ground: Ground,
    # outputs
    force: wp.array[wp.vec3],
    load: wp.array[float],
):
    tid = wp.tid()
    normal = wp.normalize(pos[tid] + wp.vec3(0.0, 3.0, 0.0))

    # Penalty force
    depth = ground.height - pos[tid][1]
    push = STIFFNESS * softened(depth, 2.0) + depth

    along, across = split(vel[tid], normal)
    force[tid] = normal * (push - along) - across * ground.friction[tid]
    deposit(load, tid, along)


@wp.kernel
def smooth(values: wp.array[float], taps: wp.array[float], n: int, result: wp.array[float]):
    """A weighted sum of the taps."""
    idx = wp.tid()
    total = float(0.0)
    for k in range(n):
        if taps[k] < -1.0:
            continue
        weight = wp.exp(-taps[k] * taps[k])
        total += weight * values[idx] - 0.5 * taps[k]
    result[idx] = total / (1.0 + wp.abs(values[idx]))


@wp.kernel
def drift(pos: wp.array[wp.vec3], vel: wp.array[wp.vec3], dt: float, moved: wp.array[wp.vec3], dist: wp.array[float]):
    tid = wp.tid()
    v = vel[tid]
    level = flattened(v)
    if wp.length(level) > 1.0:
        level = level * 0.5
        v = v - level
    moved[tid] = pos[tid] + (level + v) * dt
    dist[tid] = weigh(v, dt) * wp.max(dt, level[0])
