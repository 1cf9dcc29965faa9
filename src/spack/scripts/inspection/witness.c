/* Preloaded into a program that crashes, to say whether it first missed an input file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Whether an address is in one of MPI's libraries, which look for optional settings as they start. */
static int is_in_mpi(void *address) {
    const char *names[] = {"/libucs.", "/libucp.", "/libuct.", "/libopen-pal.", "/libpmix.",
                           "/libhwloc.", "/libfabric.", "/libmpi.", "/libmpich."};
    Dl_info found;
    if (!dladdr(address, &found) || !found.dli_fname) return 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strstr(found.dli_fname, names[i])) return 1;
    }
    return 0;
}

/* A relative path is one that the user was meant to supply, unless it is a hidden settings file. */
static void note(const char *path, int has_failed, void *caller) {
    if (has_failed && errno == ENOENT && path && path[0] != '/' &&
        (path[0] != '.' || path[1] == '/' || path[1] == '.')) {
        if (!is_in_mpi(caller)) dprintf(2, "\nspack-agent: no input %s\n", path);
        errno = ENOENT;
    }
}

#define STREAM(name) \
    FILE *name(const char *path, const char *mode) { \
        FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, #name); \
        FILE *file = next(path, mode); \
        note(path, !file, __builtin_return_address(0)); \
        return file; \
    }

#define DESCRIPTOR(name) \
    int name(const char *path, int flags, ...) { \
        int (*next)(const char *, int, ...) = dlsym(RTLD_NEXT, #name); \
        va_list rest; \
        va_start(rest, flags); \
        int file = next(path, flags, va_arg(rest, int)); \
        va_end(rest); \
        note(path, file < 0, __builtin_return_address(0)); \
        return file; \
    }

STREAM(fopen)
STREAM(fopen64)
DESCRIPTOR(open)
DESCRIPTOR(open64)
