/* Preloaded into a program that crashes, to say whether it first missed an input file. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

/* A relative path is one that the user was meant to supply, unless it is a hidden settings file. */
static void note(const char *path, int has_failed) {
    if (has_failed && errno == ENOENT && path && path[0] != '/' &&
        (path[0] != '.' || path[1] == '/' || path[1] == '.')) {
        dprintf(2, "\nspack-agent: no input %s\n", path);
        errno = ENOENT;
    }
}

#define STREAM(name) \
    FILE *name(const char *path, const char *mode) { \
        FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, #name); \
        FILE *file = next(path, mode); \
        note(path, !file); \
        return file; \
    }

#define DESCRIPTOR(name) \
    int name(const char *path, int flags, ...) { \
        int (*next)(const char *, int, ...) = dlsym(RTLD_NEXT, #name); \
        va_list rest; \
        va_start(rest, flags); \
        int file = next(path, flags, va_arg(rest, int)); \
        va_end(rest); \
        note(path, file < 0); \
        return file; \
    }

STREAM(fopen)
STREAM(fopen64)
DESCRIPTOR(open)
DESCRIPTOR(open64)
