/* SPDX-License-Identifier: MIT */
#pragma once

/* A profile as text for people: functions, endpoints and the call tree. */

#include "base/buffer.h"
#include "profile/profile.h"

#define SUMMARY_DEFAULT_ROWS 20

struct summary_options {
    size_t n_rows; /* in each table; 0 for the default. More also make the tree longer. */
    bool no_endpoints;
    bool no_tree;
    bool reverse_tree; /* from the leaves to their callers */
};

int summary_write(const struct profile *profile, enum profile_clock clock, struct buffer *out);
int summary_write_with(const struct profile *profile, enum profile_clock clock,
                       const struct summary_options *options, struct buffer *out);
