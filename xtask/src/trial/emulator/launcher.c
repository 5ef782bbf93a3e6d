/* Starts an image's program under QEMU. It is static, because the image has no library for this CPU.
 *
 *   launcher PROGRAM ARGUMENT...           as the container's entrypoint
 *   launcher -0 NAME FILE ARGUMENT...      from QEMU, whenever the program starts another
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *const START[] = {
    FOLDER "/loader", "--inhibit-cache", "--library-path", FOLDER, "--preload", FOLDER "/mend.so",
    FOLDER "/qemu",   "-L",              "/",              "-execve", FOLDER "/launcher",
};
/* They name the image's libraries, which QEMU's own loader must not be asked to load. */
static const char *const FOR_THE_PROGRAM[] = {"LD_PRELOAD", "LD_AUDIT"};
#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static char *on_path(char *name) {
  char *folders = getenv("PATH"), *file;
  if (strchr(name, '/') || !folders) return name;
  for (char *folder = strtok(strdup(folders), ":"); folder; folder = strtok(NULL, ":"))
    if (asprintf(&file, "%s/%s", folder, name) > 0 && access(file, X_OK) == 0) return file;
  return name;
}

int main(int count, char **given) {
  if (count < 2) return 127;
  int from_qemu = count > 3 && strcmp(given[1], "-0") == 0;
  char *name = given[from_qemu ? 2 : 1];
  char *file = from_qemu ? given[3] : on_path(name);
  if (access(file, X_OK) != 0) {
    perror(file);
    return 127;
  }

  char **words = calloc(COUNT(START) + 2 * COUNT(FOR_THE_PROGRAM) + 4 + count, sizeof(char *));
  char **next = mempcpy(words, START, sizeof(START));
  for (size_t index = 0; index < COUNT(FOR_THE_PROGRAM); index++) {
    const char *variable = FOR_THE_PROGRAM[index], *value = getenv(variable);
    if (!value) continue;
    *next++ = "-E";
    if (asprintf(next++, "%s=%s", variable, value) < 0) return 127;
    unsetenv(variable);
  }
  *next++ = "-0";
  *next++ = name;
  *next++ = "--";
  *next++ = file;
  for (int index = from_qemu ? 4 : 2; index < count; index++) *next++ = given[index];
  execv(words[0], words);
  perror(words[0]);
  return 127;
}
