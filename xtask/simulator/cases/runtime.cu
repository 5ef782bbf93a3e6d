// A program on the runtime API. Its argument names a case, and it prints what that case's calls gave.
// With no argument it lists the cases.
#include <cuda_runtime.h>
#include <stdio.h>
#include <string.h>

#define SHOW(value) printf("%d ", (int)(value))

__constant__ float offset = 1;
__device__ int counts[3] = {7, 8, 9};
__managed__ int managed = 40;

__global__ void saxpy(int size, float factor, const float *x, float *y) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < size) y[at] = factor * x[at] + y[at] + offset;
}

__global__ void add(float *y, float value) { y[threadIdx.x] += value; }

__global__ void count() { counts[1] += 10, managed += 2; }

// It has 40 KiB of static shared memory.
__global__ void mirror(float *y) {
  __shared__ float tile[10240];
  tile[threadIdx.x * 100] = y[threadIdx.x];
  __syncthreads();
  y[threadIdx.x] = tile[(blockDim.x - 1 - threadIdx.x) * 100];
}

// 0, 1, 2 and so on.
static float *ramp() {
  float values[64], *buffer = 0;
  for (int at = 0; at < 64; at++) values[at] = at;
  cudaMalloc(&buffer, sizeof values);
  cudaMemcpy(buffer, values, sizeof values, cudaMemcpyHostToDevice);
  return buffer;
}

static float fetch(const float *address) {
  float value = -1;
  cudaMemcpy(&value, address, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

static void launches() {
  float *x = ramp(), *y = ramp(), thousand = 1000;
  cudaMemcpyToSymbol(offset, &thousand, sizeof thousand);
  saxpy<<<2, 32>>>(64, 2, x, y);
  cudaError_t error = cudaGetLastError();
  SHOW(error);
  if (error) printf("%s", cudaGetErrorString(error));
  else SHOW(fetch(y + 63));
}

static void variables() {
  int value = 0;
  size_t size = 0;
  SHOW(cudaMemcpyFromSymbol(&value, counts, 4, 8)), SHOW(value);
  SHOW(cudaGetSymbolSize(&size, counts)), SHOW(size);
  SHOW(cudaMemcpyFromSymbol(&value, counts, 4, 12));
  SHOW(cudaMemcpyToSymbol((const void *)&size, &value, 4));
  managed += 1;
  count<<<1, 1>>>();
  cudaMemcpyFromSymbol(&value, counts, 4, 4);
  SHOW(value), SHOW(managed);
}

static void errors() {
  float *y = ramp();
  add<<<1, 2000>>>(y, 1);
  SHOW(cudaPeekAtLastError()), SHOW(cudaGetLastError()), SHOW(cudaGetLastError());
  mirror<<<1, 32, 10000>>>(y);
  SHOW(cudaGetLastError());
  SHOW(cudaFuncSetAttribute(mirror, cudaFuncAttributeMaxDynamicSharedMemorySize, 10000));
  mirror<<<1, 32, 10000>>>(y);
  SHOW(cudaGetLastError());
  SHOW(cudaLaunchKernel((const void *)fetch, 1, 1, 0, 0, 0));
  SHOW(cudaSetDevice(99));
  printf("%s", cudaGetErrorName(cudaGetLastError()));
}

static void fault() {
  add<<<1, 1>>>(0, 1);
  SHOW(cudaDeviceSynchronize());
  void *buffer;
  SHOW(cudaMalloc(&buffer, 4));
  SHOW(cudaDeviceReset());
  cudaGetLastError();
  launches();
}

// It counts the fields that differ from the attribute of the same meaning.
static void properties() {
  struct { cudaDeviceProp all; int after; } guarded = {{}, 77};
  cudaDeviceProp &all = guarded.all;
  SHOW(cudaGetDeviceProperties(&all, 0));
  struct { size_t field; cudaDeviceAttr attribute; } pairs[] = {
#define PAIR(field, attribute) {(size_t)all.field, cudaDevAttr##attribute},
      PAIR(sharedMemPerBlock, MaxSharedMemoryPerBlock) PAIR(warpSize, WarpSize)
      PAIR(memPitch, MaxPitch) PAIR(maxGridSize[2], MaxGridDimZ)
      PAIR(totalConstMem, TotalConstantMemory) PAIR(major, ComputeCapabilityMajor)
      PAIR(minor, ComputeCapabilityMinor) PAIR(multiProcessorCount, MultiProcessorCount)
      PAIR(canMapHostMemory, CanMapHostMemory) PAIR(surfaceAlignment, SurfaceAlignment)
      PAIR(pciBusID, PciBusId) PAIR(l2CacheSize, L2CacheSize)
      PAIR(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor)
      PAIR(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor)
      PAIR(regsPerMultiprocessor, MaxRegistersPerMultiprocessor)
      PAIR(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin)
      PAIR(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor)
      PAIR(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock)
      PAIR(memoryPoolsSupported, MemoryPoolsSupported)};
  int different = 0, value = 0;
  for (auto pair : pairs) {
    different += cudaDeviceGetAttribute(&value, pair.attribute, 0) || value != pair.field;
  }
  SHOW(different), SHOW(guarded.after);
  cudaFuncAttributes kernel;
  SHOW(cudaFuncGetAttributes(&kernel, mirror)), SHOW(kernel.sharedSizeBytes);
  SHOW(kernel.maxDynamicSharedSizeBytes);
  SHOW(cudaRuntimeGetVersion(&value)), SHOW(value == CUDART_VERSION);
}

static void memory() {
  float *device = ramp(), *pinned, *everywhere, plain[4] = {};
  cudaMallocHost(&pinned, 4), cudaMallocManaged(&everywhere, 4);
  float *addresses[] = {plain, pinned, device + 3, everywhere};
  for (float *address : addresses) {
    cudaPointerAttributes found;
    SHOW(cudaPointerGetAttributes(&found, address) ? -1 : found.type);
  }
  SHOW(cudaMemcpy2D(plain, 8, device + 1, 40, 8, 2, cudaMemcpyDeviceToHost));
  SHOW(plain[1]), SHOW(plain[2]);
  SHOW(cudaMemset(device + 5, 0, 4)), SHOW(fetch(device + 5)), SHOW(fetch(device + 6));
  SHOW(cudaMalloc(&device, 0)), SHOW(cudaFree(0)), SHOW(cudaFree(plain));
}

// A graph of `count` additions, the last of them on a second stream.
static int capture(cudaGraph_t *graph, cudaStream_t stream, float *y, int count, bool joins) {
  cudaStream_t side;
  cudaEvent_t event;
  cudaStreamCreate(&side), cudaEventCreate(&event);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  for (int turn = 1; turn < count; turn++) add<<<1, 1, 0, stream>>>(y, turn);
  cudaEventRecord(event, stream), cudaStreamWaitEvent(side, event);
  add<<<1, 1, 0, side>>>(y, 100);
  if (joins) cudaEventRecord(event, side), cudaStreamWaitEvent(stream, event);
  return cudaStreamEndCapture(stream, graph);
}

static void graphs() {
  float *y = ramp();
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t ready;
  cudaGraphExecUpdateResultInfo update;
  cudaStreamCreate(&stream);
  SHOW(capture(&graph, stream, y, 3, true)), SHOW(fetch(y));
  SHOW(cudaGraphInstantiate(&ready, graph, 0));
  cudaGraphLaunch(ready, stream), cudaGraphLaunch(ready, stream), cudaStreamSynchronize(stream);
  SHOW(fetch(y));
  capture(&graph, stream, y + 1, 3, true);
  SHOW(cudaGraphExecUpdate(ready, graph, &update));
  cudaGraphLaunch(ready, stream), cudaStreamSynchronize(stream);
  SHOW(fetch(y + 1));
  capture(&graph, stream, y, 4, true);
  SHOW(cudaGraphExecUpdate(ready, graph, &update));
  SHOW(capture(&graph, stream, y, 3, false));
  cudaStreamCreate(&stream);
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
  SHOW(cudaStreamSynchronize(stream)), SHOW(cudaStreamEndCapture(stream, &graph));
}

static void many() {
  float *y = ramp();
  for (int turn = 0; turn < 5000; turn++) add<<<1, 1>>>(y, 1);
  SHOW(fetch(y));
}

int main(int count, char **arguments) {
#define CASE(name) \
  if (count < 2) puts(#name); \
  else if (!strcmp(arguments[1], #name)) name();
  CASE(launches) CASE(variables) CASE(errors) CASE(fault) CASE(properties) CASE(memory)
  CASE(graphs) CASE(many)
}
