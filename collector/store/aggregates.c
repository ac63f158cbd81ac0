/* SPDX-License-Identifier: MIT */
#include "collector/store/aggregates.h"

#include <assert.h>

#include "collector/store/dictionary.h"
#include "collector/store/section.h"

/* How far back a range's start looks for windows that were still open. */
#define MAX_WINDOW_SECONDS MINUTE

/* A range this long can spare a minute at each end. */
#define LONG_RANGE_SECONDS (5 * MINUTE)

/* One pass over the rows that make up a range, for the series that pass a filter. */
struct scan {
    struct reader *reader;
    struct series_set set;
    enum view view;
    struct range range;
    struct cover cover;
    struct db_cursor chunks;

    /* Totals go to points[(start - origin) / step + the series' group * stride]. */
    struct tally *points;
    int64_t origin;
    int64_t step;
    size_t stride;
    struct sums *sums; /* by the series' group; NULL if the totals are enough */
};

static void scan_done(struct scan *scan) {
    series_set_done(&scan->set);
    db_cursor_done(&scan->chunks);
}

/* `range` has been snapped. `view` is the smallest that has what the caller needs besides the filter. */
static int scan_prepare(struct scan *scan, struct reader *reader, const struct selection *selection,
                        enum view view, enum level top) {
    for (size_t i = 0; i < selection->n_filter; i++)
        view = MAX(view, view_of_label(selection->filter[i].key));

    *scan = (struct scan){
        .reader = reader,
        .set = {reader, selection->filter, selection->n_filter},
        .view = view,
        .range = selection->range,
        .chunks = {reader->db, "chunk"},
        .step = INT64_MAX,
    };
    levels_cover(state_floors(&reader->state), scan->range, top, &scan->cover);
    return series_set_select(&scan->set, view, scan->range);
}

static void add_tally(struct scan *scan, const struct series *series, int64_t start,
                      const struct tally *tally) {
    tally_add(&scan->points[(size_t)((start - scan->origin) / scan->step) + series->group * scan->stride],
              tally);
}

static int read_chunk(struct scan *scan, int64_t id, struct unpacker *ret) {
    int r = db_cursor_read(&scan->chunks, id, ret);

    return r < 0 ? r : reader_spend(scan->reader, unpacker_left(ret));
}

static int add_upload(struct scan *scan, sqlite3_stmt *rows) {
    struct unpacker sections, content = {0};
    struct section section;
    int r;

    r = reader_blob(scan->reader, rows, 2, &sections);

    for (uint64_t offset = 0; r >= 0 && section_unpack(&sections, &section); offset += section.size) {
        const struct series *series = map_get(&scan->set.by_id, (uint64_t)section.series.in[scan->view]);
        struct unpacker rest;

        if (!series)
            continue;
        add_tally(scan, series, db_integer(rows, 0), &section.tally);
        if (!scan->sums)
            continue;

        r = content.at ? 0 : read_chunk(scan, db_integer(rows, 1), &content);
        if (r < 0)
            return r;
        rest = content;
        unpack_bytes(&rest, offset);
        r = sums_add_packed(scan->sums, unpack_bytes(&rest, section.size), series->group);
    }
    return r < 0 ? r : unpacker_result(&sections);
}

static int scan_uploads(struct scan *scan, bool pending, struct range range) {
    DB_ROWS rows = NULL;
    int r =
        db_query(scan->reader->db, &rows,
                 "SELECT start, chunk, sections FROM upload WHERE pending = ? AND start >= ? AND start < ?",
                 {pending}, {range.from}, {range.until});

    while (r >= 0 && (r = db_next(rows)) > 0)
        r = add_upload(scan, rows);
    return r;
}

#define BUCKET_COLUMNS "start, chunk, cpu_ns, wall_ns, requests"

static int add_bucket(struct scan *scan, const struct series *series, sqlite3_stmt *rows) {
    struct unpacker content;
    int r;

    add_tally(scan, series, db_integer(rows, 0),
              &(struct tally){db_integer(rows, 2), db_integer(rows, 3), db_integer(rows, 4)});
    if (!scan->sums)
        return reader_spend(scan->reader, 0);

    r = read_chunk(scan, db_integer(rows, 1), &content);
    return r < 0 ? r : sums_add_packed(scan->sums, content, series->group);
}

static int scan_settled_buckets(struct scan *scan, const struct series *series, const struct run *run) {
    DB_ROWS rows = NULL;
    int r = reader_spend(scan->reader, 0);

    if (r >= 0)
        r = db_query(
            scan->reader->db, &rows,
            "SELECT " BUCKET_COLUMNS
            " FROM bucket WHERE series = ? AND pending = 0 AND level = ? AND start >= ? AND start < ?",
            {series->id}, {run->level}, {run->range.from}, {run->range.until});
    while (r >= 0 && (r = db_next(rows)) > 0)
        r = add_bucket(scan, series, rows);
    return r;
}

/* A pending row counts if the cover has its own bucket or one above it. If the cover goes lower there, the
 * rows that it was made of are read instead. */
static int scan_pending_buckets(struct scan *scan, const struct series *series) {
    DB_ROWS rows = NULL;
    int r = db_query(scan->reader->db, &rows,
                     "SELECT " BUCKET_COLUMNS
                     ", level FROM bucket WHERE series = ? AND pending = 1 AND start >= ? AND start < ?",
                     {series->id}, {scan->range.from}, {scan->range.until});

    while (r >= 0 && (r = db_next(rows)) > 0) {
        const struct run *run = scan->cover.runs;

        while (run->range.until <= db_integer(rows, 0))
            run++;
        if (run->level >= db_integer(rows, 5))
            r = add_bucket(scan, series, rows);
    }
    return r;
}

static int scan_series(struct scan *scan, const struct series *series) {
    int r = scan_pending_buckets(scan, series);

    for (size_t i = 0; i < scan->cover.n_runs && r >= 0; i++)
        if (scan->cover.runs[i].level > LEVEL_UPLOAD)
            r = scan_settled_buckets(scan, series, &scan->cover.runs[i]);
    return r;
}

static int scan_run(struct scan *scan) {
    const struct series *series;
    int r;

    if (scan->set.by_id.size == 0)
        return 0;

    r = scan_uploads(scan, true, scan->range);
    for (size_t i = 0; i < scan->cover.n_runs && r >= 0; i++)
        if (scan->cover.runs[i].level == LEVEL_UPLOAD)
            r = scan_uploads(scan, false, scan->cover.runs[i].range);

    MAP_FOREACH(series, &scan->set.by_id)
        if (r >= 0)
            r = scan_series(scan, series);
    return r;
}

/* 1 if the minute of `time` has a crowd of uploads, and the range is long enough to take that minute whole.
 */
static int is_crowded(struct reader *reader, struct range range, int64_t time) {
    int64_t minute = round_down(time, MINUTE), start;

    if (range.until - range.from < LONG_RANGE_SECONDS)
        return 0;
    return db_get(
        reader->db, &start,
        "SELECT start FROM upload WHERE pending IN (0, 1) AND start >= ? AND start < ? LIMIT 1 OFFSET ?",
        {minute}, {minute + MINUTE}, {CROWD_UPLOADS});
}

/* Widens the range to whole buckets, or to the windows that were open at its start. */
static int snap(struct reader *reader, struct range *range) {
    const int64_t *floors = state_floors(&reader->state);
    int r;

    *range = levels_snap(floors, *range);
    if (range->from == range->until)
        return 0;

    r = is_crowded(reader, *range, range->until - 1);
    if (r > 0)
        range->until = round_up(range->until, MINUTE);
    if (r >= 0)
        r = is_crowded(reader, *range, range->from);
    if (r > 0)
        range->from = round_down(range->from, MINUTE);
    if (r != 0)
        return r;

    return db_get(
        reader->db, &range->from,
        "SELECT min(start) FROM upload WHERE pending IN (0, 1) AND start >= ?1 AND start < ?2 AND until > ?2",
        {MAX(range->from - MAX_WINDOW_SECONDS, floors[LEVEL_UPLOAD])}, {range->from});
}

/* A range that begins before the data does is said to begin with the data. */
static void trim_to_data(const struct reader *reader, struct range *range) {
    range->from = MIN(MAX(range->from, state_extent(&reader->state).from), range->until);
}

static int intern_kept_labels(const struct series *series, const struct aggregate_options *options,
                              struct profile *profile) {
    struct label_match labels[PROFILE_MAX_LABELS];

    assert(options->n_kept_labels <= PROFILE_MAX_LABELS);
    for (size_t i = 0; i < options->n_kept_labels; i++)
        labels[i] =
            (struct label_match){options->kept_labels[i], series_value(series, options->kept_labels[i])};
    return intern_label_strings(profile, labels, options->n_kept_labels);
}

int aggregates_profile(struct reader *reader, struct selection *selection,
                       const struct aggregate_options *options, struct profile *profile,
                       uint64_t *ret_n_requests) {
    CLEANUP(scan_done) struct scan scan = {0};
    CLEANUP(sums_done) struct sums sums = {0};
    enum view view = VIEW_ENTRY;
    struct tally total = {0};
    struct series *series;
    int r;

    for (size_t i = 0; i < options->n_kept_labels; i++)
        view = MAX(view, view_of_label(options->kept_labels[i]));
    r = snap(reader, &selection->range);
    if (r >= 0)
        r = scan_prepare(&scan, reader, selection, view, N_LEVELS - 1);
    if (r < 0)
        return r;

    MAP_FOREACH(series, &scan.set.by_id) {
        r = intern_kept_labels(series, options, profile);
        if (r < 0)
            return r;
        series->group = (uint32_t)r;
    }
    scan.points = &total;
    scan.sums = &sums;

    r = scan_run(&scan);
    if (r >= 0)
        r = sums_fold(&sums, options->max_stacks);
    if (r >= 0)
        r = sums_load(reader, &sums, profile);
    trim_to_data(reader, &selection->range);
    *ret_n_requests = total.n_requests;
    return r;
}

/* The shortest round step that the stored buckets divide, and that gives few enough points. */
static int64_t choose_step(struct range range, enum level finest, size_t max_points) {
    static const int64_t steps[] = {10,          MINUTE,      2 * MINUTE, 5 * MINUTE, 10 * MINUTE,
                                    20 * MINUTE, 30 * MINUTE, HOUR,       2 * HOUR,   3 * HOUR,
                                    6 * HOUR,    12 * HOUR,   DAY};
    int64_t step = 0;

    for (size_t i = 0;; i++) {
        step = i < ARRAY_SIZE(steps) ? steps[i] : 2 * step;
        if (step % level_seconds[finest] == 0 &&
            round_up(range.until, step) - round_down(range.from, step) <= (int64_t)max_points * step)
            return step;
    }
}

int aggregates_timeline(struct reader *reader, struct selection *selection, size_t max_points,
                        struct timeline *ret) {
    const int64_t *floors = state_floors(&reader->state);
    CLEANUP(scan_done) struct scan scan = {0};
    AUTO_FREE struct tally *points = NULL;
    struct range range = selection->range;
    enum level finest = levels_finest_at(floors, range.from), top = N_LEVELS - 1;
    size_t n_points;
    int64_t step;
    int r;

    /* Rounding down may reach into a coarser part of the history. */
    for (;; finest++) {
        step = choose_step(range, finest, max_points);
        if (levels_finest_at(floors, round_down(range.from, step)) <= finest)
            break;
    }
    while (step % level_seconds[top] != 0)
        top--;
    range = (struct range){round_down(range.from, step), round_up(range.until, step)};

    n_points = (size_t)((range.until - range.from) / step);
    points = calloc(n_points + 1, sizeof(*points));
    if (!points)
        return -ENOMEM;

    selection->range = levels_snap(floors, range);
    r = scan_prepare(&scan, reader, selection, VIEW_ENTRY, top);
    if (r < 0)
        return r;
    scan.points = points;
    scan.origin = range.from;
    scan.step = step;
    r = scan_run(&scan);
    if (r < 0)
        return r;

    selection->range = range;
    *ret = (struct timeline){step, TAKE_PTR(points), n_points};
    return 0;
}

int aggregates_by_series(struct reader *reader, struct selection *selection, const char *key,
                         int (*visit)(const struct series *series, const struct tally *tally, void *context),
                         void *context) {
    CLEANUP(scan_done) struct scan scan = {0};
    AUTO_FREE struct tally *tallies = NULL;
    struct series *series;
    uint32_t n_series = 0;
    int r;

    r = snap(reader, &selection->range);
    if (r >= 0)
        r = scan_prepare(&scan, reader, selection, view_of_label(key), N_LEVELS - 1);
    if (r < 0)
        return r;

    MAP_FOREACH(series, &scan.set.by_id)
        series->group = n_series++;
    scan.points = tallies = calloc((size_t)n_series + 1, sizeof(*tallies));
    if (!tallies)
        return -ENOMEM;
    scan.stride = 1;

    r = scan_run(&scan);
    MAP_FOREACH(series, &scan.set.by_id) {
        const struct tally *tally = &tallies[series->group];

        if (r >= 0 && (tally->cpu_ns | tally->wall_ns | tally->n_requests) != 0)
            r = visit(series, tally, context);
    }
    trim_to_data(reader, &selection->range);
    return r;
}
