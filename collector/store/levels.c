/* SPDX-License-Identifier: MIT */
#include "collector/store/levels.h"

#include <assert.h>

#include "base/macro.h"

const int64_t level_seconds[N_LEVELS] = {1, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 4 * DAY, 16 * DAY};

void levels_raise_floor(int64_t floors[N_LEVELS], enum level level, int64_t time) {
    int64_t floor = round_down(MAX(time, 0), level_seconds[MIN(level + 1, LEVEL_DAY)]);

    assert(level <= LEVEL_DAY);
    for (unsigned i = 0; i <= level; i++)
        floors[i] = MAX(floors[i], floor);

    /* A long bucket that has lost its first day is of no more use. */
    for (int i = LEVEL_DAY + 1; i < N_LEVELS; i++)
        floors[i] = round_up(floors[LEVEL_DAY], level_seconds[i]);
}

enum level levels_finest_at(const int64_t floors[N_LEVELS], int64_t time) {
    enum level level = LEVEL_UPLOAD;

    while (level < LEVEL_DAY && time < floors[level])
        level++;
    return level;
}

struct range levels_snap(const int64_t floors[N_LEVELS], struct range range) {
    int64_t from = MAX(range.from, floors[LEVEL_DAY]);

    if (range.until <= from)
        return (struct range){from, from};
    return (struct range){round_down(from, level_seconds[levels_finest_at(floors, from)]),
                          round_up(range.until, level_seconds[levels_finest_at(floors, range.until - 1)])};
}

void levels_cover(const int64_t floors[N_LEVELS], struct range range, enum level top, struct cover *ret) {
    ret->n_runs = 0;

    for (int64_t at = range.from; at < range.until;) {
        enum level level = top;
        int64_t until;

        while (level > LEVEL_UPLOAD && (at % level_seconds[level] != 0 ||
                                        at + level_seconds[level] > range.until || at < floors[level]))
            level--;

        /* Go on at this level until a higher one can take over. */
        until = round_down(range.until, level_seconds[level]);
        if (level < top) {
            int64_t next_edge = round_up(at + 1, level_seconds[level + 1]);

            if (next_edge + level_seconds[level + 1] <= range.until)
                until = next_edge;
        }

        assert(ret->n_runs < ARRAY_SIZE(ret->runs));
        ret->runs[ret->n_runs++] = (struct run){level, {at, until}};
        at = until;
    }
}
