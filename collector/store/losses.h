/* SPDX-License-Identifier: MIT */
#pragma once

/* The stretches of time that agents have reported as incomplete. They last as long as the history. */

#include "collector/store/series.h"
#include "profile/window.h"

#define LOSSES_MAX_LISTED 200

/* A loss is cut to end by `latest`, or retention would never reach it. */
int losses_save(struct writer *writer, const struct window *window, int64_t latest);

/* Deletes some of those that ended by `time`, and returns how many. */
int losses_expire(struct writer *writer, int64_t time);

/* Zero it. */
struct losses {
    struct stored_loss {
        struct range range;
        enum loss_cause cause;
        uint64_t n_samples;
        uint64_t n_requests;
        struct series *host;    /* only its labels */
    } items[LOSSES_MAX_LISTED]; /* the newest first */
    size_t n_items;
    bool truncated;

    /* These count those that are not listed too. */
    int64_t latest_start;
    uint64_t n_losses;
    uint64_t n_samples;
    uint64_t n_requests;
};

void losses_done(struct losses *losses);

/* Those that touch the range, of hosts that the filter does not rule out. LOSS_UNLISTED takes no time from a
 * profile, so it is found only `for_list`. */
int losses_find(struct reader *reader, const struct selection *selection, bool for_list, struct losses *ret);
