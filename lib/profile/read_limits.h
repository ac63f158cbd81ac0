/* SPDX-License-Identifier: MIT */
#pragma once

/* What a reader takes from untrusted bytes. Past a limit it returns -EFBIG, and for malformed input -EBADMSG;
 * either way its `error` names the cause. */

#include <stddef.h>

#include "base/macro.h"

struct read_limits {
    size_t max_bytes;        /* after decompression */
    size_t max_memory_bytes; /* for the parsed message, and again for the profile that is made of it */
    size_t max_depth;        /* frames in one stack */
    size_t max_frames;       /* in all samples together, with inlined frames spelled out */
    size_t max_string_bytes;
};

/* For what comes over the network. */
#define READ_LIMITS_UPLOAD              \
    ((struct read_limits){              \
        .max_bytes = 32 * MIB,          \
        .max_memory_bytes = 128 * MIB,  \
        .max_depth = 4096,              \
        .max_frames = (size_t)16 << 20, \
        .max_string_bytes = 64 * KIB,   \
    })

/* For files that a user names. */
#define READ_LIMITS_FILE                 \
    ((struct read_limits){               \
        .max_bytes = 512 * MIB,          \
        .max_memory_bytes = 2048 * MIB,  \
        .max_depth = 65536,              \
        .max_frames = (size_t)256 << 20, \
        .max_string_bytes = 64 * KIB,    \
    })
