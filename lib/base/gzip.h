/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buffer.h"

#define GZIP_FAST 1 /* a level, as in gzip(1) */

bool gzip_is(const void *data, size_t size);

/* Both append to `out`. */
int gzip_compress(const void *data, size_t size, int level, struct buffer *out);

/* Takes several members in a row, as gzip(1) does. -EFBIG as soon as the result passes `max_bytes`;
 * -EBADMSG if the input is damaged or cut short. */
int gzip_decompress(const void *data, size_t size, size_t max_bytes, struct buffer *out);
