/* SPDX-License-Identifier: MIT */
#pragma once

/* A collector's store in a temporary folder, on a clock that the test sets. */

#include "collector/store/ingest.h"
#include "collector/store/upkeep.h"

/* A time in 2024 that is on no bucket's edge. */
#define SOME_TIME INT64_C(1712345677)

#define NO_BUDGET (UINT64_MAX / 2)

struct scratch_store {
    char *folder;
    char *path;
    struct store *store;
    struct upkeep upkeep;
    struct retention retention; /* the defaults */
    int64_t now;
    uint64_t n_uploads;
};

/* cmocka's set-up and tear-down. */
int scratch_store_set_up(void **state);
int scratch_store_tear_down(void **state);
#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_store_set_up, scratch_store_tear_down)

void scratch_store_reopen(struct scratch_store *scratch);

/* Stores the window, under a new ID, as the ten seconds from `start`. */
int scratch_store_ingest(struct scratch_store *scratch, struct window *window, int64_t start);

/* Runs upkeep until it rests, or for at most `max_steps`. */
void scratch_store_keep_up(struct scratch_store *scratch, unsigned max_steps);

/* The one number that a query gives. */
int64_t scratch_store_number(struct scratch_store *scratch, const char *sql);

/* Fails unless SQLite finds the file sound, no chunk is lost or orphaned, and the counts of bytes are right.
 */
void scratch_store_check(struct scratch_store *scratch);
