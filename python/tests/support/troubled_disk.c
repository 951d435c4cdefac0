/* Preloaded into a test's child process. While $TROUBLED_FOLDER has a file called `full`, writes
 * fail; while it has `stalled`, syncs hang; and while it has `unsynced`, syncs fail. With
 * $KILL_AT set to n, the process is killed at its nth write, sync, rename or send while the folder has
 * `armed`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int is(const char *trouble) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", getenv("TROUBLED_FOLDER"), trouble);
    return access(path, F_OK) == 0;
}

static void step(void) {
    static _Atomic int steps;
    if (getenv("KILL_AT") && is("armed") && ++steps == atoi(getenv("KILL_AT")))
        kill(getpid(), SIGKILL);
}

ssize_t send(int socket, const void *bytes, size_t count, int flags) {
    step();
    return ((typeof(send) *)dlsym(RTLD_NEXT, "send"))(socket, bytes, count, flags);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to) {
    step();
    return ((typeof(renameat) *)dlsym(RTLD_NEXT, "renameat"))(from_folder, from, to_folder, to);
}

ssize_t pwrite64(int file, const void *bytes, size_t count, off64_t offset) {
    step();
    if (is("full")) {
        errno = ENOSPC;
        return -1;
    }
    return ((typeof(pwrite64) *)dlsym(RTLD_NEXT, "pwrite64"))(file, bytes, count, offset);
}

int fdatasync(int file) {
    step();
    while (is("stalled"))
        usleep(1000);
    /* The bytes are in the file all the same, so the store finds them when it is reopened. */
    if (is("unsynced")) {
        errno = EIO;
        return -1;
    }
    return ((typeof(fdatasync) *)dlsym(RTLD_NEXT, "fdatasync"))(file);
}
