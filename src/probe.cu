// Launched as one block of 32 threads. The nonce is new each run, so stale memory cannot pass.
extern "C" __global__ void archfit_probe(unsigned *out, unsigned nonce) {
  out[threadIdx.x] = nonce + threadIdx.x;
#ifdef __CUDA_ARCH__
  if (threadIdx.x == 0) out[32] = __CUDA_ARCH__;
#endif
}
