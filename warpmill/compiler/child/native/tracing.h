// A log of each load and store that reaches the launch's arrays or a block's shared memory.
// The compiler calls ThreadSanitizer's hooks, which are defined here. tracing.py has the same two structs.
#pragma once
#pragma clang attribute push(__attribute__((no_sanitize("thread"))), apply_to = function)

namespace warpmill {

using uint32_t = unsigned;
using uint64_t = unsigned long long;

struct Access {
    // What a load found, or what a store left.
    uint32_t offset, value, thread;
    // How many barriers the thread's block and its warp had passed.
    uint32_t block_barriers, warp_barriers;
    bool is_store, is_shared, is_atomic;
};

struct Trace {
    char *arrays, *arrays_end;
    Access *next, *end;
    // Whether the last thread and block go first.
    bool reversed;
    bool deadlocked, fenced;
    // Whether it relied on something that a GPU may do otherwise.
    bool doubtful;
};

// Until a launch is traced, nothing is logged.
static Trace no_trace, *trace = &no_trace;
static char *shared_memory, *shared_memory_end;
// Who is running.
static uint32_t thread, warp_of_thread, block_barriers, warp_barriers[32];
// A hook comes before its store, so the value is read at the next one.
static const char* stored_at;
static size_t stored_size;

inline uint32_t word_at(const char* address, size_t size)
{
    uint32_t word = 0;
    __builtin_memcpy(&word, address, size < 4 ? size : 4);
    return word;
}

inline void finish_store()
{
    Access* access = trace->next - (stored_size + 3) / 4;
    for (size_t at = 0; at < stored_size; at += 4)
        access++->value = word_at(stored_at + at, stored_size - at);
    stored_size = 0;
}

inline void record(const void* pointer, size_t size, bool is_store, bool is_atomic = false)
{
    if (stored_size)
        finish_store();
    const char* address = (const char*)pointer;
    bool is_shared = shared_memory <= address && address < shared_memory_end;
    if (!is_shared && (address < trace->arrays || trace->arrays_end <= address))
        return;
    if ((size_t)(trace->end - trace->next) <= size / 4)
        return;
    uint32_t offset = address - (is_shared ? shared_memory : trace->arrays);
    uint32_t warp = warp_barriers[warp_of_thread];
    for (uint32_t at = 0; at < size; at += 4)
        *trace->next++ = {
            offset + at, word_at(address + at, size - at), thread, block_barriers, warp, is_store, is_shared, is_atomic
        };
    if (is_store)
        stored_at = address, stored_size = size;
}

inline void record_atomic(const void* address, size_t size) { record(address, size, false, true); }

}

#define WARPMILL_HOOKS(prefix, size) \
    void __tsan_##prefix##read##size(void* address) { warpmill::record(address, size, false); } \
    void __tsan_##prefix##write##size(void* address) { warpmill::record(address, size, true); }

extern "C" {
WARPMILL_HOOKS(, 1) WARPMILL_HOOKS(, 2) WARPMILL_HOOKS(, 4) WARPMILL_HOOKS(, 8) WARPMILL_HOOKS(, 16)
WARPMILL_HOOKS(unaligned_, 2) WARPMILL_HOOKS(unaligned_, 4) WARPMILL_HOOKS(unaligned_, 8) WARPMILL_HOOKS(unaligned_, 16)
void __tsan_init() { }
// The Clang of Warp 1.17 and 1.18 ignores the option that leaves these calls out.
void __tsan_func_entry(void*) { }
void __tsan_func_exit() { }
void __tsan_vptr_read(void*) { }
void __tsan_vptr_update(void*, void*) { }

void* __tsan_memset(void* to, int byte, size_t size)
{
    warpmill::record(to, size, true);
    return memset(to, byte, size);
}

void* __tsan_memmove(void* to, const void* from, size_t size)
{
    warpmill::record(from, size, false);
    warpmill::record(to, size, true);
    return __builtin_memmove(to, from, size);
}

void* __tsan_memcpy(void* to, const void* from, size_t size) { return __tsan_memmove(to, from, size); }

__attribute__((visibility("default"))) void warpmill_trace(warpmill::Trace* trace) { warpmill::trace = trace; }
}

#pragma clang attribute pop
