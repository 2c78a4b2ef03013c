// A stand-in for libcuda.so.1, whose cards keep their memory on the host. tests/support/cards.py builds and drives it.
//
// It cannot run a binary. Whatever is launched, it computes y = sin(x) * x or the gradient of that, unless the size of
// the kernel's blocks asks for a fault. Each card's state is read anew, at every call, from a file beside the library.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum { OK, OUT_OF_MEMORY = 2, BUSY = 46, NO_DEVICE = 100, NOT_READY = 600, ILLEGAL_ADDRESS = 700, UNSUPPORTED = 801 };
// Blocks of these sizes hang, read a wild address, need more memory than any card has, or print what looks like a
// card's error before they read a wild address.
enum { HANGS = 13, CRASHES = 17, GREEDY = 19, LIES = 23 };

// The FIELDS of cards.py, in their order. `init` to `launch` are the statuses of those calls.
struct card { int version, arch, exclusive, free_mb, init, context, allocate, launch, miscalculates; };

static int sticky_error, context_of_process;
static bool is_hanging;
static __thread void* current_context;

// The files' names have `.so` in them, since the sandbox lets only libraries be read.
static int open_card(int number)
{
    Dl_info library;
    char path[4096];
    dladdr(open_card, &library);
    char* real = realpath(library.dli_fname, NULL);
    snprintf(path, sizeof path, "%s.card%d", real, number);
    free(real);
    return open(path, O_RDONLY | O_CLOEXEC);
}

// warpmill shows a process every card, one, or none.
static int number_of(int device)
{
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    return !visible ? device : *visible && !device ? atoi(visible) : -1;
}

// A card that does not exist has the architecture 0.
static struct card card(int device)
{
    struct card found = {0};
    int file = open_card(number_of(device));
    if (file >= 0 && read(file, &found, sizeof found) != sizeof found)
        abort();
    close(file);
    return found;
}

static int succeed(void) { return OK; }
static int refuse(void) { return UNSUPPORTED; }
static int new_handle(void** handle) { *handle = malloc(1); return OK; }
static int init(void) { return card(0).arch ? card(0).init : NO_DEVICE; }
static int version(int* number) { *number = card(0).arch ? card(0).version : 13000; return OK; }
static int count(int* number) { for (*number = 0; card(*number).arch; ++*number) { } return OK; }
static int device(int* handle, int ordinal) { *handle = ordinal; return OK; }
static int name(char* text, int size, int device) { snprintf(text, size, "Stand-in %d", number_of(device)); return OK; }
static int uuid(char* bytes, int device) { memset(bytes, 0xa0 + number_of(device), 16); return OK; }
static int get_context(void** context) { *context = current_context; return OK; }
static int set_context(void* context) { current_context = context; return OK; }
static int pop_context(void** context) { *context = current_context; return OK; }
static int context_device(int* handle) { *handle = 0; return OK; }
static int query(void) { return is_hanging ? NOT_READY : sticky_error; }
static int function(char** handle, void* module, const char* symbol) { *handle = strdup(symbol); return OK; }
static int memory(size_t* unused, size_t* total) { *unused = (size_t)card(0).free_mb << 20; *total = 80UL << 30; return OK; }

static int attribute(int* value, int which, int device)
{
    switch (which) {
    case 20: *value = card(device).exclusive ? 3 : 0; break;  // The compute mode.
    case 41: *value = 1; break;  // Unified addressing.
    case 75: *value = card(device).arch / 10; break;
    case 76: *value = card(device).arch % 10; break;
    default: *value = 0;
    }
    return OK;
}

static int error_text(int status, const char** text)
{
    *text = status == OUT_OF_MEMORY ? "out of memory"
        : status == BUSY            ? "CUDA-capable device(s) is/are busy or unavailable"
        : status == ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                    : "unknown error";
    return OK;
}

// A context is a lock on the card's file, which lasts until the process ends.
static int retain_context(void** context, int device)
{
    if (card(device).context)
        return card(device).context;
    if (flock(open_card(number_of(device)), (card(device).exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB))
        return BUSY;
    *context = &context_of_process;
    return OK;
}

struct array { char* data; char* grad; int shape[4], strides[4]; };
struct bounds { int shape; size_t size; };

static float* cell(void* parameter, bool is_warps, size_t index)
{
    struct array* array = parameter;
    return (float*)(array->data + (long)index * (is_warps ? array->strides[0] : 4));
}

// Warp's parameters are (bounds, x, y) and then (x_grad, y_grad). Standalone code's are (x, y, n) or (x, x_grad, y_grad, n).
static void compute(const char* symbol, void** p)
{
    bool is_warps = !strncmp(symbol, "warpmill_", 9) ? !strstr(symbol, "_kernel") : strstr(symbol, "_cuda_kernel_") != NULL;
    bool backward = strstr(symbol, "_backward");
    size_t threads = is_warps ? ((struct bounds*)p[0])->size : (size_t)*(int*)p[2 + backward];
    float error = card(0).miscalculates;
    for (size_t i = 0; i < threads; i++) {
        float x = *cell(p[is_warps], is_warps, i);
        if (!backward) {
            *cell(p[1 + is_warps], is_warps, i) = sinf(x) * x + error;
            continue;
        }
        float* seed = cell(p[is_warps ? 4 : 2], is_warps, i);
        float gradient = *seed * (cosf(x) * x + sinf(x));
        *seed = 0;
        *cell(p[is_warps ? 3 : 1], is_warps, i) += gradient;
    }
}

static int launch(char* symbol, int x, int y, int z, int block, int by, int bz, int shared, void* stream, void** parameters)
{
    if (card(0).launch)
        return card(0).launch;
    if (block == GREEDY)
        return OUT_OF_MEMORY;
    if (block == LIES)
        fputs("Warp CUDA error 46: CUDA-capable device(s) is/are busy or unavailable\n", stderr);
    is_hanging = block == HANGS;
    sticky_error = block == CRASHES || block == LIES ? ILLEGAL_ADDRESS : OK;
    if (query() == OK)
        compute(symbol, parameters);
    return OK;
}

int cuGetProcAddress(const char* wanted, void** address)
{
    static const struct { const char* name; void* address; } functions[] = {
        {"cuInit", init}, {"cuDriverGetVersion", version}, {"cuGetErrorString", error_text},
        {"cuDeviceGetCount", count}, {"cuDeviceGet", device}, {"cuDeviceGetName", name}, {"cuDeviceGetUuid", uuid},
        {"cuDeviceGetAttribute", attribute}, {"cuMemGetInfo", memory},
        {"cuDevicePrimaryCtxRetain", retain_context}, {"cuDevicePrimaryCtxRelease", succeed},
        {"cuCtxGetCurrent", get_context}, {"cuCtxSetCurrent", set_context}, {"cuCtxGetDevice", context_device},
        {"cuCtxPushCurrent", set_context}, {"cuCtxPopCurrent", pop_context},
        {"cuCtxSynchronize", query}, {"cuStreamQuery", query}, {"cuStreamSynchronize", query},
        {"cuStreamCreateWithPriority", new_handle}, {"cuStreamWaitEvent", succeed}, {"cuStreamDestroy", succeed},
        {"cuEventCreate", new_handle}, {"cuEventRecord", succeed}, {"cuEventDestroy", succeed},
        {"cuModuleLoadDataEx", new_handle}, {"cuModuleGetFunction", function}, {"cuModuleUnload", succeed},
        {"cuFuncSetAttribute", succeed}, {"cuLaunchKernel", launch},
    };
    *address = refuse;
    for (size_t n = 0; n < sizeof functions / sizeof *functions; n++)
        if (!strcmp(wanted, functions[n].name))
            *address = functions[n].address;
    return OK;
}

// The CUDA runtime inside Warp works only with the real driver. So sitecustomize.py puts the functions below in place
// of those of Warp's that use it.
static char allocation_error[100];
const char* (*warps_error)(void);

const char* wp_get_error_string(void) { return *allocation_error ? allocation_error : warps_error(); }
uint64_t wp_cuda_context_check(void* context) { return sticky_error; }
bool wp_memcpy_h2d(void* context, void* to, void* from, size_t size) { return memcpy(to, from, size); }
bool wp_memcpy_d2h(void* context, void* to, void* from, size_t size) { return memcpy(to, from, size); }
bool wp_memset_device(void* context, void* to, int byte, size_t size) { return memset(to, byte, size); }

void* wp_alloc_device_default(void* context, size_t size)
{
    const char* text;
    if (!card(0).allocate)
        return malloc(size);
    error_text(card(0).allocate, &text);
    snprintf(allocation_error, sizeof allocation_error, "Warp CUDA error %d: %s", card(0).allocate, text);
    return NULL;
}

// As on a card, this waits for a kernel that hangs.
void wp_free_device_default(void* context, void* block)
{
    while (is_hanging)
        sleep(1);
    free(block);
}
