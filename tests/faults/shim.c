/* Preloaded into a command, this counts the calls that change files under FAULT_ROOT, whichever library makes them,
   and lets number FAULT_AT go wrong. Between two such calls the disk does not change, so they are all the moments
   that a crash can tell apart. Each call adds a letter to FAULT_LOG: w if it needs room, else c; and ! the fault.

   FAULT_ACTION: kill         SIGKILL, in the middle of a write
                 full         no room from then on; only calls that need room are counted
                 full-once    no room for that one call
                 interrupt    SIGINT
                 stuck        SIGINT, and the call never returns, like a long kernel or query */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define IS(name) (strcmp(action, name) == 0)

static char *root, *action;
static long at, calls;
static int log_file = -1;

/* The command calls this itself, so the programs that it starts are left alone. */
void fault_arm(void) {
    action = strdup(getenv("FAULT_ACTION"));
    at = atol(getenv("FAULT_AT"));
    log_file = open(getenv("FAULT_LOG"), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666);
    root = strdup(getenv("FAULT_ROOT"));
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {0};
    syscall(SYS_capset, &header, none); /* so that permissions bind root too */
}

static int is_watched(int descriptor, const char *path) {
    char link[64], place[PATH_MAX] = "";
    if (!root) return 0;
    if (!path || *path != '/') {
        snprintf(link, sizeof link, descriptor == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", descriptor);
        if (readlink(link, place, sizeof place - 1) < 0) return 0;
        path = place;
    }
    return strncmp(path, root, strlen(root)) == 0;
}

enum verdict { PASS, REFUSE, DIE };

static enum verdict judge(int descriptor, const char *path, int needs_room) {
    if (!is_watched(descriptor, path)) return PASS;
    int about_room = IS("full") || IS("full-once");
    if (about_room && !needs_room) return PASS;
    long number = __atomic_add_fetch(&calls, 1, __ATOMIC_SEQ_CST);
    syscall(SYS_write, log_file, number == at ? "!" : needs_room ? "w" : "c", 1);
    if (number != at && !(number > at && IS("full"))) return PASS;
    if (about_room) return REFUSE;
    if (IS("kill")) return DIE;
    kill(getpid(), SIGINT);
    int (*holds_gil)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Check");
    while (IS("stuck") && !holds_gil()) pause();
    return PASS;
}

static int fail(enum verdict verdict) {
    if (verdict == DIE) raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

#define WRAP(type, name, parameters, arguments, descriptor, path, needs_room) \
    type name parameters {                                                    \
        enum verdict verdict = judge(descriptor, path, needs_room);           \
        return verdict ? fail(verdict) : REAL(name) arguments;                \
    }

WRAP(int, fsync, (int file), (file), file, NULL, 1)
WRAP(int, fdatasync, (int file), (file), file, NULL, 1)
WRAP(int, ftruncate, (int file, off_t size), (file, size), file, NULL, 0)
WRAP(int, ftruncate64, (int file, off64_t size), (file, size), file, NULL, 0)
WRAP(int, rename, (const char *old, const char *new), (old, new), AT_FDCWD, new, 0)
WRAP(int, unlink, (const char *path), (path), AT_FDCWD, path, 0)
WRAP(int, remove, (const char *path), (path), AT_FDCWD, path, 0)
WRAP(int, rmdir, (const char *path), (path), AT_FDCWD, path, 0)
WRAP(int, unlinkat, (int folder, const char *path, int flags), (folder, path, flags), folder, path, 0)

int mkdir(const char *path, mode_t mode) {
    enum verdict verdict = access(path, F_OK) ? judge(AT_FDCWD, path, 1) : PASS;
    return verdict ? fail(verdict) : REAL(mkdir)(path, mode);
}

/* The kernel looks for a kill between pages. */
#define WRITE(name, parameters, arguments)                                     \
    ssize_t name parameters {                                                  \
        enum verdict verdict = judge(file, NULL, 1);                           \
        if (verdict == DIE) size = size / 2 & ~4095UL, REAL(name) arguments;   \
        return verdict ? fail(verdict) : REAL(name) arguments;                 \
    }

WRITE(write, (int file, const void *data, size_t size), (file, data, size))
WRITE(pwrite, (int file, const void *data, size_t size, off_t offset), (file, data, size, offset))
WRITE(pwrite64, (int file, const void *data, size_t size, off64_t offset), (file, data, size, offset))

#define OPEN(name)                                                        \
    int name(const char *path, int flags, ...) {                          \
        va_list more;                                                     \
        va_start(more, flags);                                            \
        mode_t mode = va_arg(more, mode_t);                               \
        va_end(more);                                                     \
        int creates = flags & O_CREAT && access(path, F_OK);              \
        enum verdict verdict = creates ? judge(AT_FDCWD, path, 1) : PASS; \
        return verdict ? fail(verdict) : REAL(name)(path, flags, mode);   \
    }

OPEN(open)
OPEN(open64)
