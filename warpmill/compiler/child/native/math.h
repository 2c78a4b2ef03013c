// Stands in for <math.h> where standalone C++ includes it.
#pragma once
#include "c_math.h"

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define HUGE_VAL __builtin_inf()
#define HUGE_VALF INFINITY
#define M_PI 3.14159265358979323846
#include "constants.h"
