"""A module that lets components be written twice, which makes this kernel's gradient right under Warp 1.20.1."""

import warp as wp

wp.config.enable_vector_component_overwrites = True


@wp.kernel
def right_component_written_twice(x: wp.array[float], out: wp.array[float]):
    # x = 2: out is 17, gradient 32.
    i = wp.tid()
    v = wp.vec2(x[i], 1.0)
    v[0] = v[0] * x[i]
    out[i] = wp.length_sq(v)
