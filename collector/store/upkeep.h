/* SPDX-License-Identifier: MIT */
#pragma once

/* The work that nobody waits for: roll-ups, retention, and giving space back to the file system. It comes in
 * short transactions, between which uploads have their turn. */

#include "collector/store/dictionary.h"

struct retention_rule {
    uint64_t max_age_ns;
    uint64_t max_bytes;
};

struct retention {
    struct retention_rule requests;
    struct retention_rule kept;
    struct retention_rule aggregates;
    uint64_t capped_max_bytes; /* they last as long as kept requests */
};

/* What carries over from step to step. Zero it to start. */
struct upkeep {
    struct sweep sweep;
    int64_t sweep_day;
    bool shrinking;
};

/* Does a little. Returns 1 if there may be more to do, and 0 if not for now. */
int upkeep_step(struct upkeep *upkeep, struct store *store, const struct retention *retention, int64_t now);
