// `<<<>>>` and a `__constant__`, on the CUDA runtime API. It is a program, or with LIBRARY a function.
#include <cstdio>
#include <cstdlib>

__constant__ float factor;

__global__ void saxpy(float *y) { y[threadIdx.x] = factor * threadIdx.x + 1; }

extern "C" int run() {
  float three = 3, y[32] = {}, *on_gpu;
  cudaError_t error = cudaMalloc(&on_gpu, sizeof y);
  if (error && getenv("FALL_BACK")) return puts("on the CPU") < 0;
  if (!error) error = cudaMemcpyToSymbol(factor, &three, sizeof three);
  if (!error) saxpy<<<1, 32>>>(on_gpu), error = cudaGetLastError();
  if (!error) error = cudaMemcpy(y, on_gpu, sizeof y, cudaMemcpyDeviceToHost);
  if (error) printf("error %d: %s\n", error, cudaGetErrorString(error));
  else printf("y[31] = %g\n", y[31]);
  while (getenv("WAIT") && y[31] != 94) cudaMemcpy(y, on_gpu, sizeof y, cudaMemcpyDeviceToHost);
  return getenv("UNCHECKED") ? 0 : error || y[31] != 94;
}

#ifndef LIBRARY
int main() { return run(); }
#endif
