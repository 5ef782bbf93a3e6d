// A program that links cuBLAS, cuBLASLt and cuDNN, with the types of their headers. It prints what
// each call gave, and the matrix that it wrote.
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef uint64_t address;
typedef void *handle;

int cuMemAlloc_v2(address *, size_t), cuStreamCreate(handle *, int);
int cuMemcpyHtoD_v2(address, const void *, size_t), cuMemcpyDtoH_v2(void *, address, size_t);
int cuStreamBeginCapture_v2(handle, int), cuStreamEndCapture(handle, handle *);
int cuGraphInstantiateWithFlags(handle *, handle, uint64_t), cuGraphLaunch(handle, handle);
int cublasCreate_v2(handle *), cublasSetStream_v2(handle, handle);
int cublasSgeam(handle, int, int, int, int, float *, address, int, float *, address, int, address, int);
int cublasSgemv_v2(handle, int, int, int, float *, address, int, address, int, float *, address, int);
int cublasGemmBatchedEx(handle, int, int, int, int, int, void *, address, int, int, address, int, int,
                        void *, address, int, int, int, int, int);
int cublasHgemm(handle, int, int, int, int, int, void *, address, int, address, int, void *, address, int);
int cublasLtMatmulDescCreate(handle *, int, int), cublasLtMatmulDescSetAttribute(handle, int, void *, size_t);
int cublasLtMatrixLayoutCreate(handle *, int, uint64_t, uint64_t, int64_t);
int cublasLtMatrixLayoutSetAttribute(handle, int, void *, size_t);
int cublasLtMatmul(handle, handle, float *, address, handle, address, handle, float *, address, handle,
                   address, handle, void *, address, size_t, handle);
int cudnnCreate(handle *), cudnnConvolutionForward(void);
size_t cudnnGetVersion(void);

#define SHOW(call) printf("%d ", (int)(call))
#define IS(word) !strcmp(arguments[1], word)
#define FLOATS(...) upload((float[]){__VA_ARGS__}, sizeof(float[]){__VA_ARGS__})
#define SET(call, object, attribute, type, value) call(object, attribute, &(type){value}, sizeof(type))

static address upload(const void *bytes, size_t size) {
  address buffer = 0;
  cuMemAlloc_v2(&buffer, size), cuMemcpyHtoD_v2(buffer, bytes, size);
  return buffer;
}

static void show(address buffer) {
  float values[4];
  cuMemcpyDtoH_v2(values, buffer, sizeof values);
  printf("[%.3g %.3g %.3g %.3g] ", values[0], values[1], values[2], values[3]);
}

int main(int count, char **arguments) {
  handle blas = 0, stream, graph, product, layout, by_rows;
  int error = cublasCreate_v2(&blas);
  if (error) return SHOW(error), 0;
  // A is [1 3; 2 4], and B is [5 7; 6 8].
  address a = FLOATS(1, 2, 3, 4), b = FLOATS(5, 6, 7, 8), c = FLOATS(1, 1, 1, 1), d = FLOATS(0, 0, 0, 0);
  address lists[] = {upload((address[]){a, b}, 16), upload((address[]){b, b}, 16), upload((address[]){c, d}, 16)};
  float zero = 0, one = 1, two = 2;
#define BATCH(a_type, b_type, c_type, sums) \
  cublasGemmBatchedEx(blas, 0, 0, 2, 2, 2, &one, lists[0], a_type, 2, lists[1], b_type, 2, &zero, lists[2], c_type, 2, 2, sums, -1)
  if (IS("add")) {
    SHOW(cublasSgeam(blas, 1, 0, 2, 2, &two, a, 2, &one, b, 2, c, 2)), show(c);
    SHOW(cublasSgeam(blas, 1, 0, 2, 2, &one, a, 2, &zero, 0, 2, c, 2)), show(c);
  }
  if (IS("vector")) {
    SHOW(cublasSgemv_v2(blas, 0, 2, 2, &one, a, 2, b, 2, &one, c, 1)), show(c);
    SHOW(cublasSgemv_v2(blas, 1, 2, 1, &one, a, 2, b, 1, &zero, c, 1)), show(c);
  }
  if (IS("batch")) SHOW(BATCH(0, 0, 0, 68)), show(c), show(d);
  if (IS("types")) {
    SHOW(BATCH(2, 0, 1, 68)), SHOW(BATCH(14, 14, 14, 64));
    SHOW(cublasHgemm(blas, 0, 0, 1, 1, 1, &zero, a, 1, b, 1, &zero, c, 1));
  }
  if (IS("captured")) {
    cuStreamCreate(&stream, 0), cublasSetStream_v2(blas, stream), cuStreamBeginCapture_v2(stream, 0);
    SHOW(cublasSgeam(blas, 0, 0, 2, 2, &one, a, 2, &one, c, 2, c, 2));
    one = 99;
    cuStreamEndCapture(stream, &graph), cuGraphInstantiateWithFlags(&graph, graph, 0), show(c);
    cuGraphLaunch(graph, stream), cuGraphLaunch(graph, stream), show(c);
  }
  if (IS("light")) {
    cublasLtMatmulDescCreate(&product, 68, 0);
    cublasLtMatrixLayoutCreate(&layout, 0, 2, 2, 2), cublasLtMatrixLayoutCreate(&by_rows, 0, 2, 2, 2);
    SET(cublasLtMatrixLayoutSetAttribute, by_rows, 1, int, 1);
#define MULTIPLY(d_layout) \
  SHOW(cublasLtMatmul(blas, product, &one, a, layout, b, layout, &two, c, layout, d, d_layout, 0, 0, 0, 0)), show(d)
    MULTIPLY(by_rows);
    // A is transposed, and a bias is followed by ReLU, and then by GELU.
    SET(cublasLtMatmulDescSetAttribute, product, 3, int, 1);
    SET(cublasLtMatmulDescSetAttribute, product, 8, address, FLOATS(-20, -40));
    SET(cublasLtMatmulDescSetAttribute, product, 7, int, 6), MULTIPLY(layout);
    SET(cublasLtMatmulDescSetAttribute, product, 7, int, 36), MULTIPLY(layout);
    SET(cublasLtMatmulDescSetAttribute, product, 17, address, a), MULTIPLY(layout);
  }
  if (IS("cudnn")) SHOW(cudnnGetVersion()), SHOW(cudnnCreate(&blas)), SHOW(cudnnConvolutionForward());
  if (IS("opened")) {
    handle library = dlopen(arguments[2], RTLD_NOW);
    if (!library) return printf("not opened"), 0;
    size_t (*version)(void) = dlsym(library, "cudnnGetVersion");
    int (*convolve)(void) = dlsym(library, "cudnnConvolutionForward");
    SHOW(version()), SHOW(convolve());
  }
}
