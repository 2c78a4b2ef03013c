// Overloads that a call prefers to Warp's template, so that a trace has its atomic additions. They precede its headers.
#pragma once

namespace warpmill {
inline void record_atomic(const void* address, __SIZE_TYPE__ size);
}

#define WARPMILL_ATOMIC_ADD(T) \
    inline T atomic_add(T* address, T value) \
    { \
        warpmill::record_atomic(address, sizeof(T)); \
        T old = *address; \
        *address = old + value; \
        return old; \
    }

namespace wp {
WARPMILL_ATOMIC_ADD(float) WARPMILL_ATOMIC_ADD(double) WARPMILL_ATOMIC_ADD(int) WARPMILL_ATOMIC_ADD(unsigned)
}
