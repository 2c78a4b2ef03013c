"""Calls of every function of the math library, in groups that each become one kernel."""

import re

from tests.support.kernels import kernel_source

# Each variable is read from an array of its own.
_VARIABLES = {
    "a b c": "float", "u v w": "vec3", "u2 v2": "vec2", "u4": "vec4", "f g": "spatial_vector", "q r": "quat",
    "A B": "mat33", "A2": "mat22", "A4": "mat44", "X Y": "transform",
    "m n": "int", "y": "uint32", "k": "int8", "h": "int16", "L": "int64", "iu iv": "vec3i",
}  # fmt: skip
_TYPES = {name: type_ for names, type_ in _VARIABLES.items() for name in names.split()}
_SUFFIXES = {"float32": "f", "float64": "d", "float16": "h"}

# A line is the types of its results and then a call. It may also be a plain statement.
GROUPS = {
    "smooth scalars": """
        float: wp.sqrt(a * a + real(1.0)) + wp.cbrt(b * b + real(1.0)) + wp.exp(wp.sin(c))
        float: wp.log(a * a + real(1.0)) + wp.log2(b * b + real(1.0)) + wp.log10(c * c + real(1.0))
        float: wp.pow(a * a + real(0.5), wp.cos(b)) + wp.tan(wp.tanh(c))
        float: wp.atan(a) + wp.atan2(b, c)
        float: wp.sinh(wp.sin(a)) + wp.cosh(wp.sin(b)) + wp.asin(c * real(0.5)) + wp.acos(a * real(0.5))
        float: wp.erf(a) + wp.erfc(b) + wp.erfinv(real(0.8) * wp.sin(c)) + wp.erfcinv(real(1.0) + real(0.8) * wp.sin(a))
        float: wp.value(a) + wp.lerp(a, b, c) + wp.radians(wp.degrees(a) + b)
    """,
    "piecewise scalars": """
        float: wp.floor(a) + wp.ceil(b) + wp.trunc(c) + wp.frac(a)
        float: wp.round(a) + wp.rint(b) + wp.sign(c) + wp.step(a) + wp.nonzero(b)
        float: a % (b * b + real(0.5)) + a // (b * b + real(0.5))
        float: wp.copysign(a, b) + wp.abs(c) + wp.min(a, b) - wp.max(b, c)
        float: wp.clamp(a, b, c) + wp.smoothstep(real(-1.0), b * b, a)
        bool: wp.isfinite(a) and not (wp.isnan(b) or wp.isinf(c))
    """,
    "vectors": """
        vec3: -u + v * a - b * w / (c * c + real(1.0)) + wp.cross(u, v) + wp.lerp(u, v, a)
        vec3: wp.cw_mul(u, v) + wp.cw_div(u, wp.cw_mul(v, v) + wp.vec3(real(1.0)))
        vec3: a / (wp.cw_mul(v, v) + wp.vec3(real(1.0))) + wp.normalize(u)
        float: wp.dot(u, v) + wp.length(w) + wp.length_sq(u)
        spatial_vector: wp.spatial_cross(f, g) + wp.spatial_cross_dual(f, g) * wp.spatial_dot(f, g)
        spatial_vector: wp.spatial_vector(wp.spatial_bottom(f), wp.spatial_top(g))
        bool: u == v or wp.isfinite(u) and not (wp.isnan(f) or wp.isinf(v))
    """,
    "piecewise vectors": """
        vec3: wp.abs(u) + wp.sign(v) + wp.min(u, v) - wp.max(v, w)
        vec3: u % (wp.cw_mul(v, v) + wp.vec3(real(1.0)))
        float: wp.min(u) + wp.max(f)
        uint32: wp.argmin(f) + wp.argmax(v)
    """,
    "norms": """
        float: wp.norm_l1(u) + wp.norm_l2(v) + wp.norm_huber(u) + wp.norm_pseudo_huber(v, delta=a * a + 0.5)
        vec3: wp.smooth_normalize(u) + wp.velocity_at_point(f, v)
    """,
    "matrices": """
        mat33: A * B - wp.transpose(A) * a + wp.outer(u, v) + wp.diag(vec=u) + wp.skew(vec=v) + wp.lerp(A, -B, a)
        mat33: wp.cw_mul(A, B) / (a * a + real(1.0)) + wp.matrix_from_cols(u, v, w)
        vec3: -(A * u) + v * B + wp.get_diag(mat=A)
        float: wp.ddot(A, B) + wp.trace(A) + wp.determinant(A) + wp.determinant(A2) + wp.determinant(A4)
        spatial_vector: wp.spatial_adjoint(A, B) * f * wp.trace(wp.spatial_adjoint(B, A))
    """,
    "inverses": """
        mat22: wp.inverse(A2)
        mat33: wp.inverse(A)
        mat44: wp.inverse(A4)
    """,
    "quaternions": """
        quat: q * r + wp.quat_inverse(quat=q) * a + wp.normalize(r) + wp.quat_from_axis_angle(u, a)
        vec3: wp.quat_rotate(q, vec=u) + wp.quat_rotate_inv(r, v)
        mat33: wp.quat_to_matrix(q)
        quat: wp.quat_rpy(a, b, c) + wp.quat_slerp(q, r, a)
        vec3 float: wp.quat_to_axis_angle(q)
        quat: wp.quat_from_matrix(A)
    """,
    "angles": """
        vec3: wp.quat_to_rpy(wp.normalize(q))
        vec3: wp.quat_to_euler(q, 2, 1, 0) + wp.quat_to_euler(q, 1, 2, 0)
        vec3: wp.quat_to_euler(q, 2, 0, 2) + wp.quat_to_euler(q, 1, 0, 1)
        quat: wp.quat_from_euler(u, 1, 0, 2) + wp.quat_between_vectors(u, v) + wp.quat_twist(u, q)
        float: wp.quat_twist_angle(u, q) + wp.quat_twist_angle_signed(v, q)
    """,
    "transforms": """
        transform: X * Y + wp.transform_multiply(Y, X) * a - b * wp.transform_inverse(X) + wp.lerp(X, Y, a)
        vec3: wp.transform_point(X, u) + wp.transform_vector(Y, vec=v) + wp.transform_get_translation(X)
        vec3: wp.transform_point(A4, u) + wp.transform_vector(A4, v)
        quat: wp.transform_get_rotation(Y)
    """,
    "transforms as matrices": """
        mat44: wp.transform_to_matrix(X) + wp.transform_compose(u, q, v)
        transform: wp.transform_from_matrix(A4)
        vec3 quat vec3: wp.transform_decompose(A4)
        spatial_vector: wp.transform_twist(X, f) + wp.transform_wrench(X, g)
    """,
    "eigenvectors": """
        mat33 vec3: wp.eig3(A + wp.transpose(A))
        mat33 mat33: wp.qr3(B)
    """,
    "singular values": """
        mat33 vec3 mat33: wp.svd3(A)
        mat22 vec2 mat22: wp.svd2(A2)
    """,
    "shapes": """
        vec3: wp.closest_point_edge_edge(u, v, w, wp.spatial_top(f), 1e-6)
        int: wp.intersect_tri_tri(u, v, w, wp.spatial_top(f), wp.spatial_bottom(f), -u - v - w)
    """,
    "random numbers": """
        state = wp.rand_init(m, i)
        uint32: wp.rand_init(n) + wp.randu(state) + wp.randu(state, wp.uint32(3), wp.uint32(90))
        int: wp.randi(state) ^ wp.randi(state, -5, 70)
        float: wp.randf(state) + wp.randf(state, a, b) + c * wp.randn(state)
        vec2: wp.sample_triangle(state) + wp.sample_unit_ring(state) + wp.sample_unit_disk(state)
        vec2: wp.sample_unit_square(state)
        vec3: wp.sample_unit_sphere_surface(state) + wp.sample_unit_sphere(state) + wp.sample_unit_cube(state)
        vec3: wp.sample_unit_hemisphere_surface(state) + wp.sample_unit_hemisphere(state)
        uint32: wp.poisson(state, 3.0)
        uint32: state
    """,
    "noise": """
        float: wp.noise(y, a) + wp.noise(y, xy=u2) + wp.noise(y, u) + wp.noise(y, u4)
        float: wp.pnoise(y, a, 3) + wp.pnoise(y, u2, 2, 3) + wp.pnoise(y, u, 2, 3, 4) + wp.pnoise(y, u4, 3, 2, 2, 1)
        vec2: wp.curlnoise(y, u2, wp.uint32(2), wp.cos(a), b)
        vec3: wp.curlnoise(y, u, octaves=wp.uint32(2)) + wp.curlnoise(y, u4)
    """,
    "integers": """
        int: m // (n * n + 1) + m % (n * n + 1) + wp.abs(m) + wp.sign(n) + wp.min(m, n)
        int: wp.max(m, 2) + wp.clamp(m, -1, 3)
        int: wp.bit_count(m) + wp.bit_count(k) + wp.bit_count(h) + wp.bit_count(L)
        int: wp.lower_bound(in_a, a) + wp.lower_bound(in_m, 0, i + 1, n)
        int8: wp.abs(k) + wp.max(k, wp.int8(1)) + wp.step(k) + wp.nonzero(k)
        int64: wp.abs(L) + wp.min(L, wp.int64(2))
        float: a * wp.cast(wp.uint32(0x3F800000) + y % wp.uint32(9) * wp.uint32(0x10000), wp.float32)
        vec3i: (iu & iv) + (iu | m) - (iu ^ iv) + (~iu >> 1) + (wp.abs(iv) << 2) + (iu & 5) + (iu | iv) + (iu ^ n)
        vec3i: iu * m / 3 + iu % wp.vec3i(2, 3, 4) + wp.cross(iu, iv) + wp.min(iu, iv) + wp.cw_mul(iu, wp.sign(iv))
        vec3i: (wp.abs(iu) << wp.vec3i(0, 1, 2)) + (iv >> wp.vec3i(0, 1, 2))
        int: wp.dot(iu, iv) + wp.max(iu) + wp.length_sq(iv) + wp.trace(wp.outer(iu, iv))
    """,
}


def source_of(calls, real="float32"):
    """Write the kernel that makes these calls and stores each result in an array of its own."""
    params, lines = [], []
    for line in calls.strip().splitlines():
        types, _, call = line.strip().rpartition(": ")
        results = [f"r{len(params) + n}" for n in range(len(types.split()))]
        lines += [f"{', '.join(results)} = {call}" if results else call, *(f"out_{r}[i] = {r}" for r in results)]
        params += [f"out_{name}: wp.array[wp.{type_}]" for name, type_ in zip(results, types.split(), strict=True)]
    used = [name for name in _TYPES if re.search(rf"(?<![.\w]){name}\b", calls)]
    inputs = [f"in_{name}: wp.array[wp.{_TYPES[name]}]" for name in used]
    source = kernel_source(", ".join(inputs + params), *(f"{name} = in_{name}[i]" for name in used), *lines)
    source = re.sub(r"wp\.float\b|\breal\b", f"wp.{real}", source).replace("wp.int]", "int]")
    return re.sub(r"(wp\.(vec\d|mat\d\d|quat|transform|spatial_vector))\b", rf"\1{_SUFFIXES[real]}", source)


def atomics_on(type_, kinds):
    """Write a kernel whose threads use each kind of atomic on a few shared cells, and on a cell of their own."""
    params, lines = [f"x: wp.array[wp.{type_}]"], []
    for kind in kinds.split():
        params += [f"{role}_{kind}: wp.array[wp.{type_}]" for role in ("shared", "own", "old")]
        expected = "wp.where(i % 2 == 0, own_cas[i], x[i]), " if kind == "cas" else ""
        lines.append(f"old_{kind}[i] = wp.atomic_{kind}(own_{kind}, i, {expected}x[i])")
        if kind not in ("exch", "cas"):
            lines.append(f"wp.atomic_{kind}(shared_{kind}, i % 3, x[i])")
    return kernel_source(", ".join(params), *lines)
