/* Preloaded into a child process, this makes every file system behave as $SHARED_FOLDER says:
 *
 *   no-folder-sync  A folder cannot be synced.
 *   no-full-sync    Only a plain fsync works, as on macOS over SMB. Rust's `sync_data` is
 *                   F_FULLFSYNC there, and fdatasync here.
 *   no-sync         No file can be synced at all.
 *   no-links        There are no hard links, as on exFAT.
 *   nfs             The path $MISSING is cached as missing, until its folder is opened.
 *   trace           Each sync, link and rename is printed. */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))

static _Atomic int is_revalidated;

static int is(const char *kind) { return strcmp(getenv("SHARED_FOLDER"), kind) == 0; }

static int fail(int code) {
    errno = code;
    return -1;
}

static void trace(const char *call, const char *path) {
    if (is("trace"))
        dprintf(2, "%s %s\n", call, path);
}

static void trace_sync(int file) {
    char link[64], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    if (readlink(link, path, sizeof path - 1) > 0)
        trace("sync", path);
}

/* rustix makes this call without the C library. Files are synced with fdatasync, if that works. */
__attribute__((constructor)) static void refuse_fsync(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EINVAL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
    if (!is("no-folder-sync") && !is("no-sync"))
        return;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        abort();
}

int fsync(int file) {
    trace_sync(file);
    return REAL(fsync)(file);
}

int fdatasync(int file) {
    trace_sync(file);
    return is("no-full-sync") || is("no-sync") ? fail(ENOTSUP) : REAL(fdatasync)(file);
}

int linkat(int from_folder, const char *from, int to_folder, const char *to, int flags) {
    trace("publish", to);
    return is("no-links") ? fail(EPERM) : REAL(linkat)(from_folder, from, to_folder, to, flags);
}

int rename(const char *from, const char *to) {
    trace("publish", to);
    return REAL(rename)(from, to);
}

static int is_hidden(const char *path) {
    const char *missing = getenv("MISSING");
    return is("nfs") && !is_revalidated && strncmp(path, missing, strlen(missing)) == 0;
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = flags & O_CREAT ? va_arg(rest, int) : 0;
    va_end(rest);
    return is_hidden(path) ? fail(ENOENT) : REAL(open64)(path, flags, mode);
}

DIR *opendir(const char *path) {
    if (is_hidden(path)) {
        errno = ENOENT;
        return NULL;
    }
    if (is("nfs")) {
        const char *missing = getenv("MISSING");
        size_t length = strrchr(missing, '/') - missing;
        is_revalidated |= strlen(path) == length && strncmp(path, missing, length) == 0;
    }
    return REAL(opendir)(path);
}
