// All that NVRTC gives standalone CUDA, for the host.
#pragma once

extern "C" {
float erfinvf(float), erfcinvf(float);
double erfinv(double), erfcinv(double);
}

#include "c_library.h"
#include "c_math.h"
#include "blocks.h"
#include "intrinsics.h"
