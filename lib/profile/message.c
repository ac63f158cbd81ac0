/* SPDX-License-Identifier: MIT */
#include "profile/message.h"

#include <errno.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

/* Below malloc's threshold for mmap, so that the next arena reuses the pages. */
#define CHUNK_BYTES (64 * KIB)
#define ALIGNMENT sizeof(uint64_t)

struct arena_chunk {
    struct arena_chunk *next;
    uint64_t bytes[];
};

void arena_done(struct arena *arena) {
    while (arena->chunks) {
        struct arena_chunk *next = arena->chunks->next;

        free(arena->chunks);
        arena->chunks = next;
    }
    *arena = (struct arena){0};
}

static char *add_chunk(struct arena *arena, size_t size) {
    struct arena_chunk *chunk;

    if (arena->max_bytes > 0 && size > arena->max_bytes - arena->used_bytes) {
        arena->error = -EFBIG;
        return NULL;
    }
    chunk = malloc(sizeof(*chunk) + size);
    if (!chunk) {
        arena->error = -ENOMEM;
        return NULL;
    }
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->used_bytes += size;
    return (char *)chunk->bytes;
}

void *arena_array(struct arena *arena, size_t n_items, size_t item_bytes) {
    size_t size, padded;
    char *items;

    if (__builtin_mul_overflow(n_items, item_bytes, &size) || size > SIZE_MAX / 2) {
        arena->error = -ENOMEM;
        return NULL;
    }
    if (size > CHUNK_BYTES / 4)
        return add_chunk(arena, size);

    padded = roundup(size, ALIGNMENT);
#ifdef __SANITIZE_ADDRESS__
    padded += ALIGNMENT; /* a gap, so that an overrun is seen */
#endif
    if (padded >= arena->free_bytes) {
        items = add_chunk(arena, CHUNK_BYTES);
        if (!items)
            return NULL;
        arena->free = items;
        arena->free_bytes = CHUNK_BYTES;
        ASAN_POISON_MEMORY_REGION(items, CHUNK_BYTES);
    }
    items = arena->free;
    arena->free += padded;
    arena->free_bytes -= padded;
    ASAN_UNPOISON_MEMORY_REGION(items, size);
    return items;
}

void *message_array(struct arena *arena, const ProtobufCMessageDescriptor *type, size_t n) {
    void **pointers = ARENA_ARRAY(arena, void *, n);

    for (size_t i = 0; pointers && i < n; i++) {
        pointers[i] = arena_array(arena, 1, type->sizeof_message);
        if (!pointers[i])
            return NULL;
        type->message_init(pointers[i]);
    }
    return pointers;
}

int message_pack(const ProtobufCMessage *message, struct buffer *out) {
    char *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message));

    if (!room)
        return out->error;
    buffer_commit(out, protobuf_c_message_pack(message, (uint8_t *)room));
    return 0;
}

static void *allocate(void *arena, size_t size) {
    return arena_array(arena, 1, size);
}

static void release(void *arena, void *pointer) {
}

void *message_unpack(struct arena *arena, const ProtobufCMessageDescriptor *type, const void *data,
                     size_t size, size_t max_memory_bytes, struct error *error) {
    ProtobufCAllocator allocator = {allocate, release, arena};
    ProtobufCMessage *message;

    arena->max_bytes = max_memory_bytes;
    arena->error = -EBADMSG;
    message = protobuf_c_message_unpack(type, &allocator, size, data);
    arena->max_bytes = 0;

    if (!message && arena->error == -EFBIG)
        error_format(error, "parsing it would take more than the limit of %zu bytes of memory",
                     max_memory_bytes);
    else if (!message && arena->error == -EBADMSG)
        error_format(error, "it is not a valid %s message: it is damaged, cut short or of another format",
                     type->package_name);
    return message;
}
