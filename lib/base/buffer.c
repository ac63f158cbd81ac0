/* SPDX-License-Identifier: MIT */
#include "base/buffer.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void buffer_done(struct buffer *buffer) {
    free(buffer->data);
    *buffer = (struct buffer){0};
}

void buffer_clear(struct buffer *buffer) {
    buffer->size = 0;
    buffer->error = 0;
    if (buffer->data)
        buffer->data[0] = '\0';
}

char *buffer_reserve(struct buffer *buffer, size_t size) {
    if (buffer->error == 0 && size >= SIZE_MAX / 2 - buffer->size)
        buffer->error = -ENOMEM;
    if (buffer->error == 0)
        buffer->error = ARRAY_RESERVE(buffer->data, buffer->capacity, buffer->size + size + 1);
    return buffer->error < 0 ? NULL : buffer->data + buffer->size;
}

void buffer_commit(struct buffer *buffer, size_t size) {
    buffer->size += size;
    buffer->data[buffer->size] = '\0';
}

int buffer_add(struct buffer *buffer, const void *data, size_t size) {
    char *room = buffer_reserve(buffer, size);

    if (!room)
        return buffer->error;
    if (size > 0)
        memcpy(room, data, size);
    buffer_commit(buffer, size);
    return 0;
}

int buffer_add_string(struct buffer *buffer, const char *string) {
    return buffer_add(buffer, string, strlen(string));
}

int buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list args;
    char *room;
    int size;

    va_start(args, format);
    size = vsnprintf(NULL, 0, format, args);
    va_end(args);

    room = buffer_reserve(buffer, size < 0 ? SIZE_MAX : (size_t)size);
    if (!room)
        return buffer->error;

    va_start(args, format);
    vsnprintf(room, (size_t)size + 1, format, args);
    va_end(args);
    buffer_commit(buffer, (size_t)size);
    return 0;
}
