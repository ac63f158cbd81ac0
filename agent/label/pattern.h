/* SPDX-License-Identifier: MIT */
#pragma once

/* Paths as segments, and the operator's patterns over them: in "/docs/{version}/{page...}", a name in braces
 * matches one segment, and with dots one or more. Repeated and trailing slashes count for nothing. */

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#include "base/error.h"

/* Part of a string that belongs to someone else. */
struct span {
    const char *data;
    size_t size;
};

static inline struct span span_of(const char *string) {
    return (struct span){string, strlen(string)};
}

static inline bool span_equal(struct span a, struct span b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* Takes the first segment off `path`. False if there is none. */
bool path_next_segment(struct span *path, struct span *ret);

int pattern_validate(struct span pattern, struct error *error);

/* The name between a segment's braces; empty if the segment is literal. */
struct span pattern_placeholder(struct span segment);

bool pattern_matches(struct span pattern, struct span path);

/* Whether a segment is a placeholder other than {_}, which captures nothing. */
bool pattern_names_label(struct span segment);

/* If `pattern` matches the start of `path`, gives the first segment that it captures. */
bool pattern_capture(struct span pattern, struct span path, struct span *ret);
