/* SPDX-License-Identifier: MIT */
#pragma once

/* The shape of the history. Level 0 is the uploads themselves, by the second in which they start. Each level
 * above has buckets that are a whole number of those below, so any range is a few buckets of each level. */

#include <stddef.h>
#include <stdint.h>

#define MINUTE INT64_C(60)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

/* These values are stored. */
enum level {
    LEVEL_UPLOAD,
    LEVEL_MINUTE,
    LEVEL_10_MINUTES,
    LEVEL_HOUR,
    LEVEL_6_HOURS,
    LEVEL_DAY, /* the finest level that lasts as long as the history does */
    LEVEL_4_DAYS,
    LEVEL_16_DAYS,
    N_LEVELS,
};

extern const int64_t level_seconds[N_LEVELS];

/* [from, until), in Unix seconds that are not negative. */
struct range {
    int64_t from;
    int64_t until;
};

static inline int64_t round_down(int64_t time, int64_t step) {
    return time - time % step;
}

static inline int64_t round_up(int64_t time, int64_t step) {
    return round_down(time + step - 1, step);
}

/* A level's floor is the time before which its buckets are gone. Floors only rise. Below LEVEL_DAY, each lies
 * on an edge of the next level's buckets, and not before that level's floor. This keeps those rules, raising
 * `level`'s floor to at most `time`, and others as needed. */
void levels_raise_floor(int64_t floors[N_LEVELS], enum level level, int64_t time);

/* The finest level that still has `time`; LEVEL_DAY if none has. */
enum level levels_finest_at(const int64_t floors[N_LEVELS], int64_t time);

/* Cuts a range to the history, and widens it to the edges of the buckets that are left. */
struct range levels_snap(const int64_t floors[N_LEVELS], struct range range);

/* Neighbouring buckets of one level. */
struct run {
    enum level level;
    struct range range;
};

/* The fewest buckets that make up a range: levels rise and then fall, in time order. */
struct cover {
    struct run runs[2 * N_LEVELS];
    size_t n_runs;
};

/* `range` has been snapped. No level above `top` is used, which must be at least the finest at its start. */
void levels_cover(const int64_t floors[N_LEVELS], struct range range, enum level top, struct cover *ret);
