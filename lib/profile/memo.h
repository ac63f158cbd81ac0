/* SPDX-License-Identifier: MIT */
#pragma once

/* Remembers a number for each of a range of small IDs. A zeroed memo is empty. */

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

struct memo {
    uint32_t *entries; /* 1 + the number; 0 if there is none yet */
    size_t capacity;
};

static inline void memo_done(struct memo *memo) {
    free(memo->entries);
    *memo = (struct memo){0};
}

/* The number, or -ENOENT. */
static inline int memo_get(const struct memo *memo, uint32_t id) {
    return id < memo->capacity && memo->entries[id] > 0 ? (int)(memo->entries[id] - 1) : -ENOENT;
}

/* Returns `number`, or -ENOMEM. A negative number is an error: it is passed on and not remembered. */
static inline int memo_set(struct memo *memo, uint32_t id, int number) {
    size_t old_capacity = memo->capacity;

    if (number < 0)
        return number;
    if (id >= old_capacity) {
        if (array_grow(&memo->entries, &memo->capacity, (size_t)id + 1, sizeof(*memo->entries)) < 0)
            return -ENOMEM;
        memset(memo->entries + old_capacity, 0, (memo->capacity - old_capacity) * sizeof(*memo->entries));
    }
    memo->entries[id] = (uint32_t)number + 1;
    return number;
}
