// CUDA's barriers, shuffles and shared memory on the host. A block's threads take turns, changing at each barrier.
#pragma once
#include "tracing.h"

// A unit with Warp's headers gave Warp's own barriers another name, which is defined below.
#undef wp_cpu_tile_sync
extern "C" void wp_cpu_tile_sync();
#include "grid.h"

// One block runs at a time, so one copy will do. The section keeps all of them together, and the loader marks its ends.
#define __shared__ static __attribute__((section("warpmill_shared")))
extern "C" char __start_warpmill_shared[], __stop_warpmill_shared[];
constexpr int warpSize = 32;

#pragma clang attribute push(__attribute__((no_sanitize("thread"))), apply_to = function)

namespace warpmill {

// So that the section always exists. From a precompiled header, a global variable would make it read-only.
char* first_shared()
{
    __shared__ char first;
    return &first;
}

struct Block {
    uint32_t running, arrived, yes_votes, last_voters, last_yes_votes;
    // Counts all that could end a thread's wait.
    uint32_t events;
    // By warp, the lanes that have not returned, and those that are in __activemask.
    uint32_t alive[32], polling[32];
    // By thread, the lanes that it waits for, and what it offers them.
    uint32_t awaits[1024];
    uint64_t offers[1024];
};
static Block block;

inline unsigned lane() { return threadIdx.x % 32; }
inline unsigned warp() { return threadIdx.x / 32; }

inline void resume()
{
    if (stored_size)
        finish_store();
    thread = blockIdx.x * blockDim.x + threadIdx.x, warp_of_thread = warp();
}

// Warp's barrier ends when every thread that has not returned is in it, so each of the others gets a turn.
inline void let_others_run()
{
    wp_cpu_tile_sync();
    resume();
}

inline void wait_while(const uint32_t& state, uint32_t value)
{
    ++block.events;
    for (int idle_turns = 0; state == value && !trace->deadlocked;) {
        uint32_t seen = block.events;
        let_others_run();
        idle_turns = block.events == seen ? idle_turns + 1 : 0;
        trace->deadlocked |= idle_turns > 3;
    }
}

inline void release_block_if_complete()
{
    if (!block.arrived || block.arrived < block.running)
        return;
    block.last_voters = block.arrived, block.last_yes_votes = block.yes_votes;
    block.arrived = block.yes_votes = 0;
    ++block_barriers;
}

inline uint32_t block_barrier(bool vote)
{
    uint32_t passed = block_barriers;
    ++block.arrived, block.yes_votes += vote;
    release_block_if_complete();
    wait_while(block_barriers, passed);
    return block.last_yes_votes;
}

inline void release_lanes_if_complete(uint32_t mask)
{
    uint32_t *awaits = block.awaits + 32 * warp(), expected = mask & block.alive[warp()];
    for (int n = 0; n < 32; ++n)
        if (expected >> n & 1 && awaits[n] != mask)
            return;
    for (int n = 0; n < 32; ++n)
        if (expected >> n & 1)
            awaits[n] = 0;
    ++warp_barriers[warp()];
}

inline void warp_barrier(uint32_t mask)
{
    if (!(mask >> lane() & 1))
        mask = 1u << lane(), trace->doubtful = true;
    block.awaits[threadIdx.x] = mask;
    release_lanes_if_complete(mask);
    wait_while(block.awaits[threadIdx.x], mask);
}

// `read` is given the lanes that take part, and what each lane offers.
template <class T, class Read> auto exchange(uint32_t mask, T offer, Read read)
{
    static_assert(sizeof(T) <= 8);
    __builtin_memcpy(block.offers + threadIdx.x, &offer, sizeof(T));
    warp_barrier(mask);
    const uint64_t* offers = block.offers + 32 * warp();
    auto result = read(mask & block.alive[warp()], [=](int lane) { return *(const T*)(offers + lane); });
    warp_barrier(mask);
    return result;
}

// `source` counts from the start of the lane's group of `width`. Outside the group, the lane keeps its own value.
template <class T> T shuffle(uint32_t mask, T value, int source, int width)
{
    int from = 0 <= source && source < width ? lane() / width * width + source : lane();
    return exchange(mask, value, [=](uint32_t lanes, auto offer) {
        // What a lane that takes no part offers is not defined.
        static const uint64_t junk = -1;
        trace->doubtful |= !(lanes >> from & 1);
        return lanes >> from & 1 ? offer(from) : *(const T*)&junk;
    });
}

template <class T, class Fold> auto fold_lanes(uint32_t mask, T value, uint32_t start, Fold fold)
{
    return exchange(mask, value, [=](uint32_t lanes, auto offer) {
        uint32_t result = start;
        for (int n = 0; n < 32; ++n)
            if (lanes >> n & 1)
                result = fold(result, offer(n), n);
        return result;
    });
}

inline void begin_block()
{
    finish_store();
    __builtin_memset(&block, 0, sizeof block);
    block.running = blockDim.x;
    for (unsigned n = 0; n < blockDim.x; ++n)
        block.alive[n / 32] |= 1u << n % 32;
    // A GPU does not clear shared memory either. These bytes are NaN in any float.
    __builtin_memset(shared_memory, 0xff, shared_memory_end - shared_memory);
}

// No barrier waits for a thread that has returned.
inline void end_thread()
{
    --block.running, ++block.events;
    block.alive[warp()] &= ~(1u << lane());
    release_block_if_complete();
    for (int n = 0; n < 32; ++n)
        if (uint32_t mask = block.awaits[32 * warp() + n])
            release_lanes_if_complete(mask);
}

template <class Kernel> void run_blocks(size_t threads, unsigned block_dim, Kernel kernel)
{
    shared_memory = __start_warpmill_shared, shared_memory_end = __stop_warpmill_shared;
    reversed = trace->reversed;
    run_grid((threads + block_dim - 1) / block_dim, block_dim, [&] {
        if (!block.running)
            begin_block();
        resume();
        kernel();
        end_thread();
    });
}

}

#ifdef WP_TILE_BLOCK_DIM
extern "C" void warpmill_barrier() { warpmill::block_barrier(false); }
#endif
inline void __syncthreads() { warpmill::block_barrier(false); }
inline int __syncthreads_count(int vote) { return warpmill::block_barrier(vote); }
inline int __syncthreads_or(int vote) { return warpmill::block_barrier(vote) > 0; }
inline int __syncthreads_and(int vote) { return warpmill::block_barrier(!vote) == 0; }
inline void __syncwarp(unsigned mask = -1) { warpmill::warp_barrier(mask); }
inline void __threadfence() { warpmill::trace->fenced = true; }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }

// Which lanes run together is up to a GPU's scheduler. Here it is those that arrive in the same turn.
inline unsigned __activemask()
{
    using namespace warpmill;
    trace->doubtful = true;
    block.polling[warp()] |= 1u << lane(), ++block.events;
    let_others_run();
    unsigned lanes = block.polling[warp()];
    let_others_run();
    block.polling[warp()] &= ~(1u << lane());
    return lanes;
}

#define WARPMILL_SHUFFLE(name, source) \
    template <class T> T name(unsigned mask, T value, int by, int width = 32) \
    { \
        int own = warpmill::lane() % width; \
        return warpmill::shuffle(mask, value, source, width); \
    }
WARPMILL_SHUFFLE(__shfl_sync, by & (width - 1))
WARPMILL_SHUFFLE(__shfl_up_sync, own - by)
WARPMILL_SHUFFLE(__shfl_down_sync, own + by)
WARPMILL_SHUFFLE(__shfl_xor_sync, own ^ by)

#define WARPMILL_FOLD(Result, name, start, step) \
    template <class T> Result name(unsigned mask, T value) \
    { \
        return warpmill::fold_lanes(mask, value, start, [=](unsigned so_far, T other, int lane) { return step; }); \
    }
WARPMILL_FOLD(unsigned, __ballot_sync, 0, so_far | (unsigned)!!other << lane)
WARPMILL_FOLD(int, __any_sync, 0, so_far || other)
WARPMILL_FOLD(int, __all_sync, 1, so_far && other)
WARPMILL_FOLD(unsigned, __match_any_sync, 0, so_far | (unsigned)(other == value) << lane)
WARPMILL_FOLD(T, __reduce_add_sync, 0, so_far + other)
WARPMILL_FOLD(T, __reduce_min_sync, value, other < (T)so_far ? other : (T)so_far)
WARPMILL_FOLD(T, __reduce_max_sync, value, other > (T)so_far ? other : (T)so_far)
WARPMILL_FOLD(T, __reduce_and_sync, value, so_far & other)
WARPMILL_FOLD(T, __reduce_or_sync, 0, so_far | other)
WARPMILL_FOLD(T, __reduce_xor_sync, 0, so_far ^ other)

// One thread runs at a time, so these are atomic as they stand. They race only with plain stores.
#define WARPMILL_ATOMIC(name, result) \
    template <class T, class V> T name(T* address, V given) \
    { \
        warpmill::record_atomic(address, sizeof(T)); \
        T old = *address, value = given; \
        *address = result; \
        return old; \
    } \
    template <class T, class V> T name##_block(T* address, V value) { return name(address, value); } \
    template <class T, class V> T name##_system(T* address, V value) { return name(address, value); }
WARPMILL_ATOMIC(atomicAdd, old + value)
WARPMILL_ATOMIC(atomicSub, old - value)
WARPMILL_ATOMIC(atomicMin, value < old ? value : old)
WARPMILL_ATOMIC(atomicMax, value > old ? value : old)
WARPMILL_ATOMIC(atomicAnd, old & value)
WARPMILL_ATOMIC(atomicOr, old | value)
WARPMILL_ATOMIC(atomicXor, old ^ value)
WARPMILL_ATOMIC(atomicExch, value)
WARPMILL_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
WARPMILL_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)

template <class T, class C, class V> T atomicCAS(T* address, C compare, V value)
{
    return *address == (T)compare ? atomicExch(address, value) : *address;
}

#pragma clang attribute pop
