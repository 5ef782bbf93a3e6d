// Preloaded, this stands in for AMD's kernel driver, far enough for the real HIP runtime to start
// and load code. It runs no kernel. MOCK_ROOT holds the files that the kernel would show.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/kfd_ioctl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))
enum { MOST_DESCRIPTORS = 1024, GPU_ID = 1001, PAGE = 4096 };

static bool is_device[MOST_DESCRIPTORS];

static bool is_mocked(int descriptor) {
  return descriptor >= 0 && descriptor < MOST_DESCRIPTORS && is_device[descriptor];
}

// Files

static const char *redirect(const char *path) {
  static const char *const starts[] = {"/dev/kfd", "/dev/dri", "/sys/module/amdgpu", "/sys/devices/virtual/kfd"};
  static __thread char moved[PATH_MAX];
  for (size_t i = 0; i < sizeof starts / sizeof *starts; i++) {
    if (strncmp(path, starts[i], strlen(starts[i])) == 0) {
      snprintf(moved, sizeof moved, "%s%s", getenv("MOCK_ROOT"), path);
      return moved;
    }
  }
  return path;
}

FILE *fopen(const char *path, const char *mode) { return NEXT(fopen)(redirect(path), mode); }
FILE *fopen64(const char *path, const char *mode) { return fopen(path, mode); }
DIR *opendir(const char *path) { return NEXT(opendir)(redirect(path)); }

int open(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const char *target = redirect(path);
  int descriptor = NEXT(open)(target, flags, va_arg(rest, mode_t));
  va_end(rest);
  if (descriptor >= 0 && descriptor < MOST_DESCRIPTORS) {
    is_device[descriptor] = target != path && strncmp(path, "/dev/", 5) == 0;
  }
  return descriptor;
}
int open64(const char *path, int flags, ...) __attribute__((alias("open")));
// What a fortified build calls.
int __open_2(const char *path, int flags) { return open(path, flags, 0); }
int __open64_2(const char *path, int flags) { return open(path, flags, 0); }

// The GPU's memory is ordinary memory.
void *mmap(void *address, size_t length, int protection, int flags, int descriptor, off_t offset) {
  if (!is_mocked(descriptor)) {
    return NEXT(mmap)(address, length, protection, flags, descriptor, offset);
  }
  flags = (flags & MAP_FIXED) | MAP_ANONYMOUS | MAP_PRIVATE | MAP_NORESERVE;
  return NEXT(mmap)(address, length, PROT_READ | PROT_WRITE, flags, -1, 0);
}
void *mmap64(void *, size_t, int, int, int, off_t) __attribute__((alias("mmap")));

// libdrm

int amdgpu_device_initialize(int descriptor, uint32_t *major, uint32_t *minor, void **handle) {
  *major = 3;
  *minor = 57;
  *handle = &is_device[descriptor];
  return 0;
}
int amdgpu_device_deinitialize(void *handle) { return 0; }
int amdgpu_device_get_fd(void *handle) { return open("/dev/kfd", O_RDWR, 0); }
const char *amdgpu_get_marketing_name(void *handle) { return "Made-up GPU"; }

int amdgpu_query_info(void *handle, unsigned question, unsigned size, void *answer) {
  memset(answer, 0, size);
  return 0;
}

// The start of `struct amdgpu_gpu_info` holds its family, and the rest its clocks.
int amdgpu_query_gpu_info(void *handle, uint32_t *words) {
  for (int i = 0; i < 40; i++) {
    words[i] = i < 16 ? 0 : 100000;
  }
  words[3] = 143;
  return 0;
}

// Queues

// The parts of HSA's 64-byte packet and of AMD's signal that matter here.
struct signal {
  int64_t kind, value;
};
struct packet {
  uint8_t type, rest[55];
  struct signal *completion;
};
enum { INVALID_PACKET = 1 };

// Marks each packet as done, since the runtime waits for its own copies and barriers.
static void *drain(void *argument) {
  const struct kfd_ioctl_create_queue_args *queue = argument;
  volatile struct packet *ring = (void *)queue->ring_base_address;
  volatile uint64_t *read = (void *)queue->read_pointer_address;
  volatile uint64_t *written = (void *)queue->write_pointer_address;
  for (;; usleep(200)) {
    volatile struct packet *packet = &ring[*read % (queue->ring_size / sizeof *ring)];
    if (*read < *written && packet->type != INVALID_PACKET) {
      struct signal *completion = packet->completion;
      packet->type = INVALID_PACKET;
      ++*read;
      if (completion) {
        __atomic_sub_fetch(&completion->value, 1, __ATOMIC_SEQ_CST);
      }
    }
  }
  return NULL;
}

static void create_queue(struct kfd_ioctl_create_queue_args *call, unsigned id) {
  call->queue_id = id;
  call->doorbell_offset = 8;
  if (call->queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE_AQL) {
    pthread_t thread;
    pthread_create(&thread, NULL, drain, memcpy(malloc(sizeof *call), call, sizeof *call));
  }
}

// The driver's calls. Those that are not listed succeed, and do nothing.

static void describe_apertures(struct kfd_ioctl_get_process_apertures_new_args *call) {
  const uint64_t region = 1ull << 48, four_gib = 0xffffffff;
  *(struct kfd_process_device_apertures *)call->kfd_process_device_apertures_ptr =
      (struct kfd_process_device_apertures){
          .lds_base = region,
          .lds_limit = region + four_gib,
          .scratch_base = 2 * region,
          .scratch_limit = 2 * region + four_gib,
          .gpuvm_base = 16 * PAGE,
          .gpuvm_limit = region / 2 - 1,
          .gpu_id = GPU_ID,
      };
  call->num_of_nodes = 1;
}

static void answer(unsigned number, void *arguments) {
  static unsigned last_id;
  static int has_xnack;
  if (number == _IOC_NR(AMDKFD_IOC_GET_VERSION)) {
    *(struct kfd_ioctl_get_version_args *)arguments = (struct kfd_ioctl_get_version_args){1, 12};
  } else if (number == _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW)) {
    describe_apertures(arguments);
  } else if (number == _IOC_NR(AMDKFD_IOC_CREATE_QUEUE)) {
    create_queue(arguments, ++last_id);
  } else if (number == _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS)) {
    ((struct kfd_ioctl_get_clock_counters_args *)arguments)->system_clock_freq = 1000000000;
  } else if (number == _IOC_NR(AMDKFD_IOC_CREATE_EVENT)) {
    struct kfd_ioctl_create_event_args *call = arguments;
    call->event_id = call->event_slot_index = call->event_trigger_data = ++last_id % KFD_SIGNAL_EVENT_LIMIT;
    call->event_page_offset = PAGE;
  } else if (number == _IOC_NR(AMDKFD_IOC_WAIT_EVENTS)) {
    usleep(1000);
    ((struct kfd_ioctl_wait_events_args *)arguments)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
  } else if (number == _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU)) {
    struct kfd_ioctl_alloc_memory_of_gpu_args *call = arguments;
    call->handle = ++last_id;
    call->mmap_offset = PAGE;
  } else if (number == _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU) || number == _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU)) {
    struct kfd_ioctl_map_memory_to_gpu_args *call = arguments;
    call->n_success = call->n_devices;
  } else if (number == _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE)) {
    struct kfd_ioctl_set_xnack_mode_args *call = arguments;
    has_xnack = call->xnack_enabled < 0 ? has_xnack : call->xnack_enabled;
    call->xnack_enabled = has_xnack;
  } else if (number == _IOC_NR(AMDKFD_IOC_GET_TILE_CONFIG)) {
    struct kfd_ioctl_get_tile_config_args *call = arguments;
    call->num_tile_configs = call->num_macro_tile_configs = 0;
    call->gb_addr_config = 0x444;
  }
}

int ioctl(int descriptor, unsigned long request, ...) {
  va_list rest;
  va_start(rest, request);
  void *arguments = va_arg(rest, void *);
  va_end(rest);
  if (!is_mocked(descriptor)) {
    return NEXT(ioctl)(descriptor, request, arguments);
  }
  if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE) {
    errno = EINVAL;
    return -1;
  }
  answer(_IOC_NR(request), arguments);
  return 0;
}
