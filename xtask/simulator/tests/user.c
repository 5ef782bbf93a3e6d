// A program that links libcuda, cuBLAS and cuRAND as a user's does. It prints what each call gave.
// Every function is declared here with the types of NVIDIA's headers.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef uint64_t address;
typedef void *handle;
typedef int launcher(handle, int, int, int, int, int, int, int, handle, void **, void **);

launcher cuLaunchKernel, cuLaunchKernel_ptsz;
int cuInit(int), cuDevicePrimaryCtxRetain(handle *, int), cuCtxSetCurrent(handle), cuCtxSynchronize(void);
int cuModuleLoad(handle *, const char *), cuModuleGetFunction(handle *, handle, const char *);
int cuModuleGetGlobal_v2(address *, size_t *, handle, const char *), cuFuncSetAttribute(handle, int, int);
int cuMemAlloc_v2(address *, size_t), cuMemFree_v2(address);
int cuMemcpyHtoD_v2(address, const void *, size_t), cuMemcpyDtoH_v2(void *, address, size_t);
int cuGraphClone(handle, handle), cuGetExportTable(const void **, const void *);
int cuGetProcAddress_v2(const char *, void **, int, uint64_t, int *);
int cublasCreate_v2(handle *), cublasSasum_v2(void);
int cublasSgemmStridedBatched(handle, int, int, int, int, int, const float *, address, int, int64_t,
                              address, int, int64_t, const float *, address, int, int64_t, int);
int curandCreateGenerator(handle *, int), curandGenerateNormal(handle, address, size_t, float, float);

#define SHOW(call) printf("%d ", call)

static address upload(const void *bytes, size_t size) {
  address buffer = 0;
  if (cuMemAlloc_v2(&buffer, size) || cuMemcpyHtoD_v2(buffer, bytes, size)) abort();
  return buffer;
}

// The arguments are a module, a kernel that takes a buffer of 33 words and a number, and a mistake.
static void launch(const char *path, const char *name, const char *mistake) {
  handle module = 0, kernel = 0;
  unsigned words[33] = {0}, number = 100;
  address buffer = upload(words, sizeof words);
  int code = cuModuleLoad(&module, path);
  if (code || (code = cuModuleGetFunction(&kernel, module, name))) return (void)SHOW(code);

#define IS(word) !strcmp(mistake, word)
  void *each[] = {&buffer, IS("missing") ? (void *)8 : &number};
  struct { address buffer; unsigned number; } packed = {buffer, number};
  size_t size = IS("short") ? 8 : sizeof packed;
  void *extra[] = {(void *)1, &packed, (void *)2, &size, 0};
  int is_packed = IS("packed") || IS("short"), shared = IS("shared") || IS("opted") ? 50000 : 0;
  if (IS("opted")) cuFuncSetAttribute(kernel, 8, shared);
  if (IS("freed")) cuMemFree_v2(buffer);
  launcher *launch = IS("per-thread") ? cuLaunchKernel_ptsz : cuLaunchKernel;
  if (IS("looked-up")) cuGetProcAddress_v2("cuLaunchKernel", (void **)&launch, 12000, 0, 0);
  SHOW(launch(kernel, 1, IS("grid") ? 65536 : 1, 1, IS("overrun") ? 34 : 32, IS("block") ? 33 : 1, 1,
              shared, 0, is_packed ? 0 : each, is_packed ? extra : 0));
  SHOW(cuCtxSynchronize());
  if (!cuMemcpyDtoH_v2(words, buffer, sizeof words)) printf("%u %u ", words[5], words[32]);
  if (IS("global") && !cuModuleGetGlobal_v2(&buffer, &size, module, "launches")) {
    cuMemcpyDtoH_v2(&number, buffer, size);
    printf("%u ", number);
    SHOW(cuMemcpyDtoH_v2(words, buffer, size + 1));
  }
}

// Twice C = 2 * transposed(A) * B + C, with 2 by 2 results. A's columns have a gap between them.
static void multiply(int batch) {
  float a[] = {1, 2, 3, -9, 4, 5, 6}, b[] = {1, 0, 1, 0, 1, 0, 2, 2, 2, 0, 0, 1};
  float c[] = {1, 1, 1, 1, 0, 0, 0, 0}, alpha = 2, beta = 1;
  address result = upload(c, sizeof c);
  handle blas = 0;
  int code = cublasCreate_v2(&blas);
  if (code) return (void)SHOW(code);
  SHOW(cublasSgemmStridedBatched(blas, 1, 0, 2, 2, 3, &alpha, upload(a, sizeof a), 4, 0,
                                 upload(b, sizeof b), 3, 6, &beta, result, 2, 4, batch));
  cuMemcpyDtoH_v2(c, result, sizeof c);
  for (int at = 0; at < 8; at++) printf("%g ", c[at]);
  SHOW(cublasSasum_v2());
}

static void draw(void) {
  static float values[40000];
  address buffer = upload(values, sizeof values);
  handle generator = 0;
  SHOW(curandCreateGenerator(&generator, 100));
  SHOW(curandGenerateNormal(generator, buffer, 40000, 5, 2));
  cuMemcpyDtoH_v2(values, buffer, sizeof values);
  double sum = 0, squares = 0;
  for (int at = 0; at < 40000; at++) sum += values[at], squares += (values[at] - 5) * (values[at] - 5);
  printf("%.1f %.0f ", sum / 40000, squares / 40000);
  SHOW(curandGenerateNormal(generator, buffer, 40002, 5, 2));
}

int main(int count, char **arguments) {
  handle context;
  const void *table;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) abort();
  if (!strcmp(arguments[1], "launch")) launch(arguments[2], arguments[3], count > 4 ? arguments[4] : "");
  if (!strcmp(arguments[1], "multiply")) multiply(atoi(arguments[2]));
  if (!strcmp(arguments[1], "draw")) draw();
  if (!strcmp(arguments[1], "unserved"))
    for (int turn = 0; turn < 2; turn++) SHOW(cuGraphClone(0, 0)), SHOW(cuGetExportTable(&table, 0));
}
