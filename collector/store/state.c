/* SPDX-License-Identifier: MIT */
#include "collector/store/state.h"

int state_load(struct db *db, struct state *ret) {
    DB_ROWS rows = NULL;
    int r = db_query(db, &rows, "SELECT key, value FROM state WHERE key >= 0 AND key < ?", {N_STATE_KEYS});

    *ret = (struct state){0};
    while (r >= 0 && (r = db_next(rows)) > 0)
        ret->values[db_integer(rows, 0)] = db_integer(rows, 1);
    return r;
}

int state_save(struct db *db, const struct state *state, const struct state *stored) {
    int r = 0;

    for (int key = 0; key < N_STATE_KEYS && r >= 0; key++)
        if (state->values[key] != stored->values[key])
            r = db_run(db, "INSERT OR REPLACE INTO state VALUES (?, ?)", {key}, {state->values[key]});
    return r;
}
