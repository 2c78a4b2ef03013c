"""Kernels that read volumes and textures."""

import warp as wp


@wp.struct
class Material:
    gain: float
    palette: wp.array2d[float]
    ramp: wp.Texture1D
    bumps: wp.Texture3D


# The loop is not unrolled, so the adjoint does not see what `left` was in each step.
@wp.kernel
def wrong_light_through_smoke(smoke: wp.uint64, start: wp.array[wp.vec3], steps: int, out: wp.array[float]):
    i = wp.tid()
    left = float(1.0)
    for step in range(steps):
        at = start[i] + wp.vec3(0.3 * float(step), 0.0, 0.0)
        left = left * (1.0 - 0.2 * wp.volume_sample_f(smoke, at, wp.Volume.LINEAR))
    out[i] = left


@wp.kernel
def right_volumes_in_world_space(sdf: wp.uint64, wind: wp.uint64, x: wp.array[wp.vec3], out: wp.array[wp.vec3]):
    i = wp.tid()
    at = wp.volume_world_to_index(sdf, x[i])
    normal = wp.vec3()
    distance = wp.volume_sample_grad_f(sdf, at, wp.Volume.LINEAR, normal)
    shear = wp.mat33()
    flow = wp.volume_sample_grad(wind, x[i], wp.Volume.LINEAR, shear, dtype=wp.vec3)
    nearest = wp.volume_sample_v(wind, at, wp.Volume.CLOSEST)
    pushed = distance * wp.volume_index_to_world_dir(sdf, normal) + shear * wp.volume_world_to_index_dir(wind, flow)
    out[i] = wp.volume_index_to_world(wind, pushed) + nearest


@wp.kernel
def right_volumes_of_other_types(
    labels: wp.uint64, wide: wp.uint64, colours: wp.uint64, x: wp.array[wp.vec3], out: wp.array[float]
):
    i = wp.tid()
    label = wp.volume_sample_i(labels, x[i]) + wp.volume_lookup_i(labels, i - 3, 1, 2)
    exact = wp.volume_sample(wide, x[i], wp.Volume.LINEAR, dtype=wp.float64)
    out[i] = float(label) * float(exact) + wp.volume_lookup(colours, 2, i - 3, -1, dtype=wp.vec4)[3]


@wp.kernel
def right_index_grid(grid: wp.uint64, x: wp.array[wp.vec3], heat: wp.array[float], out: wp.array[wp.vec3]):
    i = wp.tid()
    slope = wp.vec3()
    here = wp.volume_sample_grad_index(grid, x[i], wp.Volume.LINEAR, heat, 0.25, slope)
    nearest = wp.volume_sample_index(grid, x[i], wp.Volume.CLOSEST, heat, -1.0)
    share = float(wp.volume_lookup_index(grid, i % 3, i // 3, 1)) / float(wp.volume_voxel_count(grid))
    out[i] = slope * here + wp.vec3(nearest, share, 0.0)


@wp.kernel
def right_textures_everywhere(
    image: wp.Texture2D,
    layers: wp.array[wp.Texture2D],
    materials: wp.array[Material],
    usual: Material,
    x: wp.array[wp.vec3],
    out: wp.array[wp.vec4],
    chosen: wp.array[wp.Texture2D],
):
    i = wp.tid()
    p = x[i]
    tint = wp.texture_sample(materials[i].ramp, p[2], dtype=float) * materials[i].gain
    tint += materials[i].palette[i, 1] * usual.palette[0, i]
    bump = wp.texture_sample(usual.bumps, p, dtype=wp.vec2) + wp.texture_sample(layers[i], p[1], p[0], dtype=wp.vec2)
    sizes = wp.vec4(bump[0], bump[1], float(materials[i].bumps.depth), float(image.width - layers[i].height))
    out[i] = wp.texture_sample(image, wp.vec2(p[0], p[1]), dtype=wp.vec4, lod=0.0) * tint + sizes
    chosen[i] = layers[i]
