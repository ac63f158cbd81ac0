/* SPDX-License-Identifier: MIT */
#pragma once

/* "Text" is valid UTF-8 with no control character: safe in every format and on a terminal.
 * PHP's names, paths and headers are arbitrary bytes, and become text here. */

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* text_escape() of n bytes never needs more room than this. */
#define TEXT_ESCAPED_BYTES(n) ((n)*5 + 1)

bool text_is_valid(const char *bytes, size_t size);

/* Writes `bytes` as NUL-terminated text and returns its length, cutting between characters if `out` is too
 * small. A byte that text cannot hold becomes U+FFFD and two hex digits, and so does each byte of a U+FFFD
 * in the input: distinct inputs stay distinct. */
size_t text_escape(char *out, size_t out_bytes, const char *bytes, size_t size);

/* `string` if it is text already, else its escaped form in `scratch`. */
const char *text_ensure(char *scratch, size_t scratch_bytes, const char *string);

static inline bool streq(const char *a, const char *b) {
    return strcmp(a, b) == 0;
}

/* What follows `prefix`, or NULL if `string` does not start with it. */
static inline const char *skip_prefix(const char *string, const char *prefix) {
    size_t size = strlen(prefix);

    return strncmp(string, prefix, size) == 0 ? string + size : NULL;
}

static inline bool has_suffix(const char *string, const char *suffix) {
    size_t size = strlen(string), suffix_size = strlen(suffix);

    return size >= suffix_size && streq(string + size - suffix_size, suffix);
}
