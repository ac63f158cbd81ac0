/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* A copy of one stretch of the target's memory. A read costs about the same whatever its size, so what lies
 * close together is read at once and picked apart here. */

#include "target.h"

#define EXCERPT_BYTES (PAGE_BYTES + 64)

/* What excerpt_at() returns may be used this far, whatever size was asked for. */
#define EXCERPT_SLACK_BYTES 64

struct excerpt {
    __u64 start;
    __u64 size;
    __u64 words[(EXCERPT_BYTES + EXCERPT_SLACK_BYTES) / 8];
};

/* As much of it as fits. If it cannot be read, the excerpt is empty. */
INLINE void excerpt_load(struct excerpt *excerpt, __u64 start, __u64 size) {
    size = at_most(size, EXCERPT_BYTES);
    excerpt->start = start;
    excerpt->size = target_read(excerpt->words, size, start) < 0 ? 0 : size;
}

/* NULL unless all of it is there. */
INLINE const void *excerpt_at(const struct excerpt *excerpt, __u64 address, __u64 size) {
    __u64 offset = address - excerpt->start;

    if (offset >= excerpt->size || size > excerpt->size - offset)
        return NULL;
    return (const char *)excerpt->words + at_most(offset, EXCERPT_BYTES);
}

/* The same, but what is not there is loaded, with `ahead` more bytes in case they are wanted next. */
INLINE const void *excerpt_fetch(struct excerpt *excerpt, __u64 address, __u64 size, __u64 ahead) {
    if (!excerpt_at(excerpt, address, size))
        excerpt_load(excerpt, address, size + ahead);
    return excerpt_at(excerpt, address, size);
}
