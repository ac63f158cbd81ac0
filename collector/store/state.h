/* SPDX-License-Identifier: MIT */
#pragma once

/* The few numbers that describe the whole database. They change in the same transaction as the data. */

#include <assert.h>

#include "collector/store/db.h"
#include "collector/store/levels.h"

/* These values are stored: add to them, never renumber. */
enum state_key {
    STATE_FLOORS = 0,  /* one for each level */
    STATE_OLDEST = 16, /* the start of the earliest upload; 0 before the first */
    STATE_NEWEST,      /* the end of the latest */
    STATE_REQUEST_BYTES,
    STATE_KEPT_BYTES,
    STATE_AGGREGATE_BYTES, /* the dictionary, series, receipts and losses too */
    STATE_INDEX_PART,      /* the part of batch_index that is being filled */
    STATE_INDEX_ROWS,      /* in that part */
    STATE_SERIES_DAY,
    STATE_NEW_SERIES,  /* made on that day */
    STATE_SWEPT_DAY,   /* the dictionary has nothing that was last used before this day */
    STATE_MIXED_UNTIL, /* batches that end by this time may have capped requests, as schema 1 stored them */

    /* Each is a time before which retention has removed some of those requests. */
    STATE_REQUESTS_GONE,
    STATE_KEPT_GONE,
    STATE_CAPPED_GONE,
    STATE_HANDOVERS_GONE,

    STATE_CAPPED_BYTES,
    STATE_CAPPED_INDEX_PART,
    STATE_CAPPED_INDEX_ROWS,
    STATE_HANDOVER_BYTES,
    STATE_LATEST_START, /* of any upload */
    N_STATE_KEYS,
};

static_assert(STATE_MIXED_UNTIL == 26, "as in schema/002-losses-and-lists.sql");

/* What a row is taken to cost besides its blobs, for the limits on size. */
#define ROW_BYTES 48

struct state {
    int64_t values[N_STATE_KEYS];
};

static inline const int64_t *state_floors(const struct state *state) {
    return &state->values[STATE_FLOORS];
}

/* The time that there is data for; empty if there is none. */
static inline struct range state_extent(const struct state *state) {
    int64_t from = MAX(state->values[STATE_OLDEST], state_floors(state)[LEVEL_DAY]);

    return (struct range){from, MAX(from, state->values[STATE_NEWEST])};
}

int state_load(struct db *db, struct state *ret);

/* Writes what differs from `stored`. */
int state_save(struct db *db, const struct state *state, const struct state *stored);
