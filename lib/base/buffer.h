/* SPDX-License-Identifier: MIT */
#pragma once

/* Growing bytes, always followed by a NUL once anything was added. A zeroed buffer is empty.
 * A failure sticks in `error`, so a writer may add many pieces and check once. */

#include <stddef.h>

#include "base/macro.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
    int error;
};

void buffer_done(struct buffer *buffer);
void buffer_clear(struct buffer *buffer);

/* Room for `size` more bytes, or NULL. Write there, then call buffer_commit() with the number written. */
char *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

/* These return the buffer's `error`. */
int buffer_add(struct buffer *buffer, const void *data, size_t size);
int buffer_add_string(struct buffer *buffer, const char *string);
int buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF_FORMAT(2, 3);
