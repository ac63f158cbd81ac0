/* SPDX-License-Identifier: MIT */
#pragma once

/* One file that holds a profile and the viewer, and loads nothing. */

#include "base/buffer.h"
#include "profile/profile.h"

int html_write(const struct profile *profile, enum profile_clock clock, struct buffer *out);

/* A differential graph of `profile` against `baseline`. */
int html_write_diff(const struct profile *baseline, const struct profile *profile, enum profile_clock clock,
                    struct buffer *out);
