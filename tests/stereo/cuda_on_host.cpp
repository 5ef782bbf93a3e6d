// Compiles block_match.cu for the host, as the library that the simulated driver runs kernels from.
//
// Each CUDA thread is a fiber that runs alone until its next barrier. That is the most uneven
// schedule that CUDA allows, so a missing barrier gives a wrong result.
#include <ucontext.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

namespace {

constexpr int SUCCESS = 0, NOT_FOUND = 500, LAUNCH_FAILED = 719;
constexpr size_t STACK_BYTES = 64 << 10;
constexpr int FINISHED = -1;

struct Index {
  unsigned x, y;
};

struct Fiber {
  ucontext_t context;
  std::unique_ptr<char[]> stack{new char[STACK_BYTES]};
  int barrier_line;
};

Index threadIdx, blockIdx, blockDim;
ucontext_t scheduler;
Fiber *running;
std::function<void()> kernel;

void wait_at(int line) {
  running->barrier_line = line;
  swapcontext(&running->context, &scheduler);
}

}  // namespace

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __syncthreads() wait_at(__LINE__)
using std::max;
using std::min;

#include "block_match.cu"

// Larger than any launch may ask for, so that a write past the end lands where it is seen.
unsigned short shared_memory[32 << 10];

namespace {

unsigned short poison(size_t at) { return static_cast<unsigned short>(at * 40503 + 0xa5a5); }

int fail(const char *problem) {
  fprintf(stderr, "block (%u, %u): %s\n", blockIdx.x, blockIdx.y, problem);
  return LAUNCH_FAILED;
}

void start(Fiber &fiber) {
  getcontext(&fiber.context);
  fiber.context.uc_stack = {fiber.stack.get(), 0, STACK_BYTES};
  makecontext(&fiber.context, +[] { kernel(), wait_at(FINISHED); }, 0);
}

int run_block(std::vector<Fiber> &fibers, unsigned shared_bytes) {
  for (size_t at = 0; at < std::size(shared_memory); at++) shared_memory[at] = poison(at);
  for (Fiber &fiber : fibers) start(fiber);

  // A race can hide in one order, so neighbouring blocks use opposite ones.
  const bool backwards = (blockIdx.x + blockIdx.y) % 2;
  do {
    for (unsigned turn = 0; turn < fibers.size(); turn++) {
      const unsigned thread = backwards ? fibers.size() - 1 - turn : turn;
      threadIdx = {thread % blockDim.x, thread / blockDim.x};
      running = &fibers[thread];
      swapcontext(&scheduler, &running->context);
    }
    for (const Fiber &fiber : fibers)
      if (fiber.barrier_line != running->barrier_line) return fail("a thread missed a barrier");
  } while (running->barrier_line != FINISHED);

  for (size_t at = shared_bytes / sizeof *shared_memory; at < std::size(shared_memory); at++)
    if (shared_memory[at] != poison(at)) return fail("a write went past the shared memory");
  return SUCCESS;
}

template <typename... Parameters, size_t... At>
void call(void (*function)(Parameters...), void **arguments, std::index_sequence<At...>) {
  function(*static_cast<Parameters *>(arguments[At])...);
}

template <typename... Parameters>
std::function<void()> with_arguments(void (*function)(Parameters...), void **arguments) {
  return [=] { call(function, arguments, std::index_sequence_for<Parameters...>{}); };
}

}  // namespace

extern "C" int archfit_sim_launch(const char *name, const unsigned grid[3], const unsigned block[3],
                                  unsigned shared_bytes, void **arguments) {
  if (!strcmp(name, "stereo_prefilter")) {
    kernel = with_arguments(stereo_prefilter, arguments);
  } else if (!strcmp(name, "stereo_match")) {
    kernel = with_arguments(stereo_match, arguments);
  } else {
    return NOT_FOUND;
  }
  blockDim = {block[0], block[1]};
  std::vector<Fiber> fibers(block[0] * block[1]);
  for (blockIdx.y = 0; blockIdx.y < grid[1]; blockIdx.y++)
    for (blockIdx.x = 0; blockIdx.x < grid[0]; blockIdx.x++)
      if (int code = run_block(fibers, shared_bytes)) return code;
  return SUCCESS;
}
