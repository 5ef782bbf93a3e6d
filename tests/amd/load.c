// load LIBAMDHIP64 FILE...: prints, for each file, whether HIP finds the kernel `fill` in it.
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int count, char **arguments) {
  void *hip = dlopen(arguments[1], RTLD_NOW);
  if (!hip) {
    fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  int (*count_devices)(int *) = dlsym(hip, "hipGetDeviceCount");
  int (*load)(void **, const void *) = dlsym(hip, "hipModuleLoadData");
  int (*find)(void **, void *, const char *) = dlsym(hip, "hipModuleGetFunction");
  int devices = 0;
  count_devices(&devices);
  for (int i = 2; i < count; i++) {
    int file = open(arguments[i], O_RDONLY);
    void *code = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    void *module, *kernel;
    puts(devices > 0 && load(&module, code) == 0 && find(&kernel, module, "fill") == 0 ? "yes" : "no");
  }
  fflush(stdout);
  // The runtime's own exit waits for a GPU.
  _exit(0);
}
