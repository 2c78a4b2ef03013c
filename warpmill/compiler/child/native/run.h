// The function that runs a standalone CUDA kernel's grid on the host. It follows cuda.h.
// Without WARPMILL_FIBERS their code is left out, which is a good part of the time to compile a short text.
#pragma once
#pragma clang attribute push(__attribute__((no_sanitize("thread"))), apply_to = function)

namespace warpmill {

// standalone.py has the same struct.
struct Call {
    void (*kernel)(void** params);
    void** params;
    unsigned blocks, block_dim;
    // Whether it has barriers, shuffles or shared memory. Only then do its threads need to be fibers.
    unsigned cooperates;
};

extern "C" __attribute__((visibility("default"))) void warpmill_run(const Call& call)
{
#ifdef WARPMILL_FIBERS
    if (call.cooperates) {
        run_blocks((size_t)call.blocks * call.block_dim, call.block_dim, [&] { call.kernel(call.params); });
        return finish_store();
    }
#endif
    gridDim.x = call.blocks, blockDim.x = call.block_dim, reversed = trace->reversed;
    for (unsigned n = 0; n < call.blocks; ++n) {
        blockIdx.x = reversed ? call.blocks - 1 - n : n;
        for (called_thread = 0; called_thread < call.block_dim; ++called_thread)
            resume(), call.kernel(call.params);
    }
    called_thread = 0;
    finish_store();
}

}

#pragma clang attribute pop
