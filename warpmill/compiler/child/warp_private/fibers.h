// The threads of a block on the host, for a Warp that has none. They take turns, and change at each barrier.
#pragma once
#ifndef __CUDACC__
#pragma clang attribute push(__attribute__((no_sanitize("thread"))), apply_to = function)

namespace warpmill::fibers {

using Size = decltype(sizeof 0);

// The C library's ucontext_t, which starts like this on every Linux. The rest has room for any processor's registers.
struct alignas(16) Context {
    unsigned long flags;
    Context* link;
    void* stack;
    int stack_flags;
    Size stack_size;
    char registers[8192];
};

// What Warp's loader does not link. fibers.py has the same struct.
struct Library {
    int (*getcontext)(Context*);
    void (*makecontext)(Context*, void (*)(), int, ...);
    int (*swapcontext)(Context*, Context*);
    // Returns the start of a thread's own memory, or null if there is none to be had.
    char* (*memory_of)(int thread);
    Size memory_size;
};

using Kernel = void (*)(void* dim, Size block, int thread, void* args);
constexpr int most_threads = 1024;

static Library library;
static Context *scheduler, *contexts[most_threads];
static bool has_returned[most_threads];
static int running;
static struct {
    Kernel kernel;
    void *dim, *args;
    Size block;
} launch;

static void run_thread()
{
    launch.kernel(launch.dim, launch.block, running, launch.args);
    has_returned[running] = true;
}

// A thread's context lies above its stack, so that an overflow meets the guard page below.
static bool prepare(int thread)
{
    Size stack_size = library.memory_size - sizeof(Context);
    if (!contexts[thread]) {
        char* memory = library.memory_of(thread);
        if (!memory)
            return false;
        contexts[thread] = (Context*)(memory + stack_size);
    }
    Context* context = contexts[thread];
    library.getcontext(context);
    context->link = scheduler, context->stack = (char*)context - stack_size, context->stack_size = stack_size;
    library.makecontext(context, run_thread, 0);
    has_returned[thread] = false;
    return true;
}

extern "C" __attribute__((visibility("default"))) void warpmill_link_fibers(const Library* given) { library = *given; }

}

extern "C" int wp_cpu_get_thread_idx() { return warpmill::fibers::running; }

// Returns when every other thread has come to a barrier too, or has returned.
extern "C" void wp_cpu_tile_sync()
{
    using namespace warpmill::fibers;
    if (scheduler)
        library.swapcontext(contexts[running], scheduler);
}

extern "C" int wp_cpu_run_block(
    int, int threads, warpmill::fibers::Kernel kernel, void* dim, warpmill::fibers::Size block, void* args
)
{
    using namespace warpmill::fibers;
    Context own;
    scheduler = &own, launch = { kernel, dim, args, block };
    bool is_ready = 0 < threads && threads <= most_threads;
    for (int thread = 0; is_ready && thread < threads; ++thread)
        is_ready = prepare(thread);
    for (int left = is_ready ? threads : 0; left; running = (running + 1) % threads) {
        if (has_returned[running])
            continue;
        library.swapcontext(scheduler, contexts[running]);
        left -= has_returned[running];
    }
    scheduler = nullptr, running = 0;
    return is_ready;
}

#pragma clang attribute pop
#endif
