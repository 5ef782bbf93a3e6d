__global__ void square(float *values, size_t count) {
  size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  if (index < count) values[index] *= values[index];
}

// Returns CUDA's error number, or 0.
extern "C" int square_on_gpu(float *values, size_t count) {
  size_t size = count * sizeof(float);
  float *on_gpu;
  if (cudaMalloc(&on_gpu, size) != cudaSuccess) return cudaGetLastError();
  cudaMemcpy(on_gpu, values, size, cudaMemcpyHostToDevice);
  square<<<(count + 255) / 256, 256>>>(on_gpu, count);
  cudaMemcpy(values, on_gpu, size, cudaMemcpyDeviceToHost);
  cudaFree(on_gpu);
  return cudaGetLastError();
}
