// Warp's loader does not run the initializers of global variables, such as `const float ROOT = sqrtf(2.0f);`.
#pragma once

namespace warpmill {

// Clang lists one function for all of them, after this entry and in the same section, which toolchain.py names.
__attribute__((section(WARPMILL_INITIALIZERS), used)) void (*before_initializer)() = nullptr;
// This makes sure that there is such a function.
inline int not_a_constant() { return 0; }
int initialized = not_a_constant();

}

extern "C" __attribute__((visibility("default"))) void warpmill_initialize(void*)
{
    void (**volatile entries)() = &warpmill::before_initializer;
    entries[1]();
}
