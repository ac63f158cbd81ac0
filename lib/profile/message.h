/* SPDX-License-Identifier: MIT */
#pragma once

/* Protobuf messages whose parts come from one arena, so that they cost little to make and go all at once. */

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

/* A zeroed arena is empty and has no limit. */
struct arena {
    struct arena_chunk *chunks;
    char *free;
    size_t free_bytes;
    size_t used_bytes;
    size_t max_bytes;
    int error; /* why the last allocation failed: -ENOMEM, or -EFBIG for the limit */
};

void arena_done(struct arena *arena);

/* Not zeroed, and not NULL for 0 items. */
void *arena_array(struct arena *arena, size_t n_items, size_t item_bytes);
#define ARENA_ARRAY(arena, type, n_items) ((type *)arena_array(arena, n_items, sizeof(type)))

/* What a repeated field holds: `n` pointers, each to a message with default values. */
void *message_array(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t n);

int message_pack(const ProtobufCMessage *message, struct buffer *out);

/* protobuf-c can turn two bytes of input into a hundred of memory, so it works under `max_memory_bytes`.
 * Returns NULL and leaves -EBADMSG, -EFBIG or -ENOMEM in the arena's `error`. */
void *message_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                     size_t size, size_t max_memory_bytes, struct error *error);
