"""Kernels with standalone code that was written for the tests, and so does not depend on the translator."""

from tests.support.kernels import kernel_source
from warpmill.records.standalone import StandaloneCode

VEC3 = """struct vec3 { float x, y, z; };
DEVICE inline vec3 operator-(vec3 a, vec3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
DEVICE inline vec3 operator*(float s, vec3 a) { return {s * a.x, s * a.y, s * a.z}; }
DEVICE inline float dot(vec3 a, vec3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
DEVICE inline void atomicAdd(vec3* to, vec3 a) { ADD(to->x, a.x); ADD(to->y, a.y); ADD(to->z, a.z); }
"""

PULL = """import warp as wp


@wp.kernel
def pull(x: wp.array2d[wp.vec3], centre: wp.vec3, new: float, energy: wp.array2d[float]):
    world, i = wp.tid()
    offset = x[world, i] - centre
    energy[world, i] = 0.5 * new * wp.dot(offset, offset)
"""
PULL_CODE = StandaloneCode(
    prelude=VEC3,
    forward="""KERNEL pull(const vec3* __restrict__ x, int x_shape1, vec3 centre, float new_,  // (k)
        float* energy, int energy_shape1, int dim0, int dim1) {
    EACH(dim0 * dim1) {
        int world = tid / dim1, i = tid % dim1;
        vec3 offset = x[world * x_shape1 + i] - centre;
        energy[world * energy_shape1 + i] = 0.5f * new_ * dot(offset, offset);
    }
}
""",
    backward="""KERNEL pull_backward(int dim1, int dim0, const vec3* x, vec3* x_grad, int x_shape1, vec3 centre,
        float new_, float* energy_grad, int energy_shape1) {
    EACH(dim0 * dim1) {
        int world = tid / dim1, i = tid % dim1;
        float d_energy = energy_grad[world * energy_shape1 + i];
        energy_grad[world * energy_shape1 + i] = 0.0f;
        atomicAdd(&x_grad[world * x_shape1 + i], new_ * d_energy * (x[world * x_shape1 + i] - centre));
    }
}
""",
)

STRUCT = kernel_source(
    "s: Model, extra: wp.array[float], y: wp.array[float]",
    "value = s.scale * wp.sin(s.table[i, 0]) + float(s.flag)",
    "if extra.shape[0] > 0:",
    "    value += extra[i]",
    "y[i] = value",
    before="@wp.struct\nclass Model:\n    flag: wp.int8\n    table: wp.array2d[float]\n    scale: float\n",
)
STRUCT_CODE = StandaloneCode(
    prelude="INCLUDE\n",
    forward="""struct Model { signed char flag; float* table; int table_shape0, table_shape1; float scale; };
KERNEL probe(Model s, const float* extra, float* y, int dim0) {
    EACH(dim0) y[tid] = s.scale * sinf(s.table[tid * s.table_shape1]) + s.flag + (extra ? extra[tid] : 0.0f);
}
""",
    backward="""KERNEL probe_backward(Model s, Model s_grad, float* extra_grad, float* y_grad, int dim0) {
    EACH(dim0) {
        ADD(s_grad.table[tid * s.table_shape1], y_grad[tid] * s.scale * cosf(s.table[tid * s.table_shape1]));
        if (extra_grad) ADD(extra_grad[tid], y_grad[tid]);
        y_grad[tid] = 0.0f;
    }
}
""",
)

TOTAL = kernel_source("x: wp.array[float], total: wp.array[float]", "wp.atomic_add(total, 0, x[i])")
TOTAL_CODE = StandaloneCode(
    prelude="",
    forward="KERNEL probe(const float* x, float* total, int dim0) {\n    EACH(dim0) ADD(total[0], x[tid]);\n}\n",
    backward=None,
)

TILED = kernel_source(
    "x: wp.array2d[float], y: wp.array[float]", "wp.tile_store(y, wp.tile_sum(wp.tile_load(x[i], shape=40)), offset=i)"
)
TILED_CODE = StandaloneCode(
    prelude="""template <int N> __device__ inline float block_sum(float value) {
    __shared__ float partial[N / 32];
    for (int step = 16; step > 0; step /= 2) value += __shfl_down_sync(0xffffffff, value, step);
    if (threadIdx.x % 32 == 0) partial[threadIdx.x / 32] = value;
    __syncthreads();
    return partial[0] + partial[1];
}
""",
    forward="""constexpr int THREADS = 2 * 32;
extern "C" __global__ void __launch_bounds__(THREADS) probe(const float* x, int x_shape1, float* y) {
    float sum = block_sum<THREADS>(threadIdx.x < 40 ? x[blockIdx.x * x_shape1 + threadIdx.x] : 0.0f);
    if (threadIdx.x == 0) y[blockIdx.x] = sum;
}
""",
    backward=None,
)
