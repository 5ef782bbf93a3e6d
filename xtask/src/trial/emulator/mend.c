/* Mends the `-execve` option of conda-forge's QEMU, into which it is preloaded.
 *
 * That option opens the file to start, and then copies its path over the program's own argv[0].
 * A longer path spoils the next argument, and a constant argv[0], as in system(), crashes QEMU.
 * So the copy is left out here, and the pointer is replaced instead.
 */
#define _GNU_SOURCE
#include <linux/fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static __thread const char *opened;
static __thread char *spared;

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  opened = flags == O_RDONLY ? path : NULL;
  spared = NULL;
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

char *strcpy(char *to, const char *from) {
  if (from == opened) return spared = to;
  return memcpy(to, from, strlen(from) + 1);
}

int execve(const char *launcher, char *const words[], char *const variables[]) {
  /* The first three words are the launcher, -0 and the name. */
  for (int index = 3; spared && words[index]; index++) {
    if (words[index] != spared) continue;
    ((const char **)words)[index] = opened;
    break;
  }
  return syscall(SYS_execve, launcher, words, variables);
}
