/* SPDX-License-Identifier: MIT */
#pragma once

/* Locals own what they point to. TAKE_PTR and TAKE_FD mark where ownership leaves. */

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))

/* Defines function##p, for CLEANUP(function##p) on a local of that pointer type. */
#define DEFINE_CLEANUP(type, function)        \
    static inline void function##p(type *p) { \
        if (*p)                               \
            function(*p);                     \
    }

#define TAKE_VALUE(variable, empty)               \
    __extension__({                               \
        __typeof__(variable) taken_ = (variable); \
        (variable) = (empty);                     \
        taken_;                                   \
    })
#define TAKE_PTR(pointer) TAKE_VALUE(pointer, NULL)
#define TAKE_FD(fd) TAKE_VALUE(fd, -EBADF)

static inline void freep(void *p) {
    free(*(void **)p);
}

static inline void closep(const int *fd) {
    if (*fd >= 0)
        close(*fd);
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)

#define AUTO_FREE CLEANUP(freep)
#define AUTO_CLOSE CLEANUP(closep)
#define AUTO_FCLOSE CLEANUP(fclosep)
#define AUTO_CLOSEDIR CLEANUP(closedirp)
