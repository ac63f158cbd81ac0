/* SPDX-License-Identifier: MIT */
#pragma once

/* Lists of finished requests. */

#include "collector/store/found.h"

enum listing_sort {
    SORT_START,
    SORT_DURATION,
    SORT_CPU,
    SORT_BLOCKED,
    SORT_RUNNABLE,
    SORT_WAITS,
    SORT_MEMORY,
    SORT_STATUS,
};

struct listing_query {
    struct selection selection; /* the range is for the requests' starts */
    uint32_t kept_flags;        /* kept requests with any of these; if 0, all that are recent */
    const char *path;           /* a part of it */
    uint32_t min_status;
    uint32_t max_status;
    uint64_t min_duration_ns;
    enum listing_sort sort;
    bool ascending;
    size_t limit;
};

/* Zero it, and keep it no longer than its reader. */
struct listing {
    struct found_list requests; /* without their bodies */
    bool truncated;             /* more match */
    bool partial;               /* the reader's budget ran out before the older ones were seen */
    struct series_set series;
};

void listing_done(struct listing *listing);

int listing_find(struct reader *reader, const struct listing_query *query, struct listing *ret);
