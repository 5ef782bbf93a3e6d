// A program on the driver API. Its argument names a case, and it prints what that case's calls gave.
// With no argument it lists the cases. Every function has the types of cuda.h.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef uint64_t address;
typedef void *handle;

int cuInit(int), cuDeviceGetAttribute(int *, int, int);
int cuDevicePrimaryCtxRetain(handle *, int), cuDevicePrimaryCtxRelease_v2(int), cuDevicePrimaryCtxReset_v2(int);
int cuCtxCreate_v2(handle *, int, int), cuCtxDestroy_v2(handle), cuCtxSetCurrent(handle);
int cuEventCreate(handle *, int), cuEventRecord(handle, handle), cuEventSynchronize(handle);
int cuEventElapsedTime(float *, handle, handle);
int cuMemAlloc_v2(address *, size_t), cuMemFree_v2(address), cuMemGetInfo_v2(size_t *, size_t *);
int cuMemAllocAsync(address *, size_t, handle), cuMemAllocManaged(address *, size_t, int);
int cuMemsetD32_v2(address, int, size_t), cuMemcpyHtoD_v2(address, const void *, size_t);
int cuModuleLoadData(handle *, const void *), cuModuleGetFunction(handle *, handle, const char *);
int cuLibraryLoadData(handle *, const void *, void *, void *, int, void *, void *, int);
int cuLibraryGetKernel(handle *, handle, const char *);
int cuLaunchKernel(handle, int, int, int, int, int, int, int, handle, void **, void **);

#define SHOW(value) printf("%d ", (int)(value))
#define PTX(target) ".version 7.8\n.target " target "\n.address_size 64\n.visible .entry idle() { ret; }\n"

static handle primary;

static handle idle(void) {
  handle module = 0, function = 0;
  cuModuleLoadData(&module, PTX("sm_50")), cuModuleGetFunction(&function, module, "idle");
  return function;
}

static int launch(handle function) { return cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0); }

static address allocate(void) {
  address buffer = 0;
  cuMemAlloc_v2(&buffer, 16);
  return buffer;
}

static void timing(void) {
  for (int flags = 0; flags <= 2; flags += 2) {
    handle event;
    float time;
    cuEventCreate(&event, flags), cuEventRecord(event, 0), cuEventSynchronize(event);
    SHOW(cuEventElapsedTime(&time, event, event));
  }
}

// What was made in the primary context is gone, also once that is retained again.
static void ended(int (*end)(int)) {
  handle function = idle();
  address buffer = allocate();
  SHOW(end(0)), SHOW(cuMemcpyHtoD_v2(buffer, "abc", 4));
  cuDevicePrimaryCtxRetain(&primary, 0), cuCtxSetCurrent(primary);
  SHOW(cuMemcpyHtoD_v2(buffer, "abc", 4)), SHOW(launch(function)), SHOW(launch(idle()));
}

static void released(void) { ended(cuDevicePrimaryCtxRelease_v2); }

static void reset(void) { ended(cuDevicePrimaryCtxReset_v2); }

static void foreign(void) {
  handle function = idle(), event, other;
  cuEventCreate(&event, 0), cuCtxCreate_v2(&other, 0, 0);
  SHOW(launch(function)), SHOW(cuEventRecord(event, 0));
}

// On a GPU of up to 1 GiB, two such buffers do not fit.
static void destroyed(void) {
  size_t free, total;
  cuMemGetInfo_v2(&free, &total);
  if (free > 1 << 30) free = 1 << 30;
  for (int turn = 0; turn < 2; turn++) {
    handle context;
    address buffer;
    cuCtxCreate_v2(&context, 0, 0);
    SHOW(cuMemAlloc_v2(&buffer, free / 10 * 6)), SHOW(cuCtxDestroy_v2(context));
  }
}

static void memory(void) {
  address buffer = allocate();
  SHOW(cuMemsetD32_v2(buffer + 4, 0, 1)), SHOW(cuMemsetD32_v2(buffer + 2, 0, 1));
  SHOW(cuMemAllocManaged(&buffer, 4, 0)), SHOW(cuMemFree_v2(0));
  SHOW(cuMemAllocAsync(&buffer, 4, 0));
}

// The kernel is launched on each of the first two GPUs.
static void library(void) {
  handle library = 0, kernel = 0, context;
  cuCtxSetCurrent(0);
  SHOW(cuLibraryLoadData(&library, PTX("sm_50"), 0, 0, 0, 0, 0, 0));
  SHOW(cuLibraryGetKernel(&kernel, library, "idle"));
  for (int device = 0; device < 2 && !cuDevicePrimaryCtxRetain(&context, device); device++)
    cuCtxSetCurrent(context), SHOW(launch(kernel));
}

// Programs divide by the pitch, the alignment, the bus and the cache.
static void divisors(void) {
  int attributes[] = {11, 14, 37, 38}, value = 0;
  for (int at = 0; at < 4; at++) cuDeviceGetAttribute(&value, attributes[at], 0), SHOW(value > 0);
}

static void newer(void) {
  handle module;
  SHOW(cuModuleLoadData(&module, PTX("sm_90")));
}

int main(int count, char **arguments) {
  int error = count < 2 ? 0 : cuInit(0);
  if (error) return SHOW(error), 0;
#define CASE(name) \
  if (count < 2) puts(#name); \
  else if (!strcmp(arguments[1], #name)) cuDevicePrimaryCtxRetain(&primary, 0), cuCtxSetCurrent(primary), name();
  CASE(timing) CASE(released) CASE(reset) CASE(foreign) CASE(destroyed) CASE(memory) CASE(library)
  CASE(divisors) CASE(newer)
}
