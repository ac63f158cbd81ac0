/* SPDX-License-Identifier: MIT */
#pragma once

/* cmocka, after the headers that it needs, and a few more assertions. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

/* Fails on a negative errno, and otherwise evaluates to the result. */
#define must(call)                                       \
    __extension__({                                      \
        int must_ = (call);                              \
        if (must_ < 0)                                   \
            fail_msg("%s: %s", #call, strerror(-must_)); \
        must_;                                           \
    })

#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

#define assert_contains(text, part)                          \
    do {                                                     \
        if (!strstr(text, part))                             \
            fail_msg("'%s' is not in:\n%s", (part), (text)); \
    } while (0)

/* A number below `limit`, from a seeded sequence (splitmix64). */
static inline uint64_t random_below(uint64_t *state, uint64_t limit) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);

    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return (z ^ (z >> 31)) % limit;
}
