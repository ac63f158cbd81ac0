/* SPDX-License-Identifier: MIT */
#pragma once

/* Folded stacks: "root;caller;leaf WEIGHT", a line each (docs/formats.md). */

#include "base/buffer.h"
#include "base/error.h"
#include "profile/profile.h"
#include "profile/read_limits.h"

#define FOLDED_MAX_BYTES (512 * MIB)

/* Sorted lines, in microseconds. -EFBIG if they would pass FOLDED_MAX_BYTES. */
int folded_write(const struct profile *profile, enum profile_clock clock, struct buffer *out);

/* Appends one frame's name with its spaces and semicolons escaped. */
int folded_add_name(struct buffer *out, const char *name);
