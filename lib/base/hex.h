/* SPDX-License-Identifier: MIT */
#pragma once

#include <stddef.h>

/* Room for n bytes in hex, and a NUL. */
#define HEX_BYTES(n) (2 * (n) + 1)

/* Lower case. Returns `out`. */
char *hex_encode(char *out, const void *bytes, size_t size);

/* -EINVAL unless `string` is exactly `size` bytes in hex. */
int hex_decode(const char *string, void *out, size_t size);
