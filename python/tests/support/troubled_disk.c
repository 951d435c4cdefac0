/* Preloaded into a test's child process. While $TROUBLED_FOLDER has a file called `full`, writes
 * fail; while it has `stalled`, syncs hang; and while it has `unsynced`, syncs fail. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int is(const char *trouble) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("TROUBLED_FOLDER"), trouble);
    return access(path, F_OK) == 0;
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    if (is("full")) {
        errno = ENOSPC;
        return -1;
    }
    return ((typeof(pwrite64) *)dlsym(RTLD_NEXT, "pwrite64"))(file, bytes, count, offset);
}

int fdatasync(int file) {
    while (is("stalled"))
        usleep(1000);
    /* The bytes are in the file all the same, so the store finds them when it is reopened. */
    if (is("unsynced")) {
        errno = EIO;
        return -1;
    }
    return ((typeof(fdatasync) *)dlsym(RTLD_NEXT, "fdatasync"))(file);
}
