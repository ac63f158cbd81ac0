/* SPDX-License-Identifier: MIT */
#pragma once

/* Folded stacks: "root;caller;leaf WEIGHT", a line each (docs/formats.md). */

#include "base/buffer.h"
#include "base/error.h"
#include "profile/paths.h"
#include "profile/read_limits.h"

#define FOLDED_MAX_BYTES (512 * MIB)

/* The two characters that a frame cannot hold are escaped in the manner of base/text.h. */
#define FOLDED_SPACE "\uFFFD20"
#define FOLDED_SEMICOLON "\uFFFD3B"

/* Sorted lines, in microseconds. -EFBIG if they would pass FOLDED_MAX_BYTES. */
int folded_write(const struct profile *profile, enum profile_clock clock, struct buffer *out);

/* Appends one frame's name with its spaces and semicolons escaped. */
int folded_add_name(struct buffer *out, const char *name);

/* The two halves of a line. */
int folded_add_path(struct buffer *out, const struct profile *profile, const struct path *path);
uint64_t folded_weight(uint64_t time_ns);
