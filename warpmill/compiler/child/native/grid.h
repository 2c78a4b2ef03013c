// A CUDA grid on the host. Blocks run one after another, and a block's threads are fibers of Warp's runtime.
#pragma once

// WP_TILE_BLOCK_DIM is defined in the units that have Warp's headers. Standalone code has only its runtime.
#ifndef WP_TILE_BLOCK_DIM
extern "C" int wp_cpu_get_thread_idx();
extern "C" int wp_cpu_run_block(int, int, void (*)(void*, size_t, int, void*), void*, size_t, void*);
#endif

#define __global__
#define __launch_bounds__(...)

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

static dim3 blockDim, gridDim;
static uint3 blockIdx;
// Not a variable, since any barrier resumes another thread. It does not name the namespace, which answers may not.
#define threadIdx (::uint3 { ::warpmill_thread_in_block(), 0, 0 })

namespace warpmill {

// Whether the last thread and block go first.
static bool reversed;
// Whether every index gets a thread of its own, so that they run in the order that the CPU has.
static bool in_order;
// The running thread, if threads are called one after another and are not fibers.
static unsigned called_thread;

inline unsigned warpmill_thread_in_block()
{
    unsigned turn = called_thread + wp_cpu_get_thread_idx();
    return reversed ? blockDim.x - 1 - turn : turn;
}

template <class Thread> void run_grid(unsigned blocks, unsigned threads, Thread thread)
{
    gridDim.x = blocks;
    blockDim.x = threads;
    for (unsigned n = 0; n < blocks; ++n) {
        blockIdx.x = reversed ? blocks - 1 - n : n;
#ifdef WP_TILE_BLOCK_DIM
        wp::tile_shared_storage_t storage;
#endif
        auto call = [](void*, size_t, int, void* thread) { (*(Thread*)thread)(); };
        if (!wp_cpu_run_block(threads, threads, call, nullptr, n, &thread))
            __builtin_trap();
    }
}

}

using warpmill::warpmill_thread_in_block;

#ifdef WP_TILE_BLOCK_DIM
// On a GPU each thread sets up its own part of the tiles' storage. The host's constructor would reset all parts.
namespace wp {
struct tile_storage_of_thread {
    static void init() { }
};
}
#define tile_shared_storage_t tile_storage_of_thread
#endif
