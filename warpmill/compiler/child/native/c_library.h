// The parts of C's library, besides math, that NVRTC has built in.
#pragma once

typedef unsigned long size_t;
extern "C" {
int printf(const char*, ...);
void* memcpy(void*, const void*, size_t);
void* memset(void*, int, size_t);
}
#define assert(condition) ((void)0)
