/* SPDX-License-Identifier: MIT */
#include "collector/store/listing.h"

/* The list grows to twice the limit, and is then sorted and cut. From then on, its last item is the bar that
 * others must clear. */
struct search {
    struct reader *reader;
    const struct listing_query *query;
    struct listing *listing;
};

static uint64_t sort_value(const struct request_record *request, enum listing_sort sort) {
    switch (sort) {
    case SORT_DURATION:
        return request->duration_ns;
    case SORT_CPU:
        return request->cpu_ns;
    case SORT_BLOCKED:
        return request->blocked_ns;
    case SORT_RUNNABLE:
        return request->runnable_ns;
    case SORT_WAITS:
        return request->n_waits;
    case SORT_MEMORY:
        return request->peak_memory_bytes;
    case SORT_STATUS:
        return request->status;
    default:
        return request->start_unix_ns;
    }
}

static int compare(const void *a, const void *b, void *context) {
    const struct request_record *x = &((const struct found *)a)->record.request;
    const struct request_record *y = &((const struct found *)b)->record.request;
    const struct listing_query *query = ((const struct search *)context)->query;
    int order = COMPARE(sort_value(y, query->sort), sort_value(x, query->sort));

    if (order != 0)
        return query->ascending ? -order : order;
    return COMPARE(y->start_unix_ns, x->start_unix_ns);
}

static void sort_and_cut(struct search *search) {
    struct found_list *list = &search->listing->requests;

    if (list->n_items > 0)
        qsort_r(list->items, list->n_items, sizeof(*list->items), compare, search);
    search->listing->truncated |= list->n_items > search->query->limit;
    found_list_cut(list, search->query->limit);
}

static const struct found *bar_of(const struct search *search) {
    return search->listing->truncated ? &search->listing->requests.items[search->query->limit - 1] : NULL;
}

static bool passes(const struct listing_query *query, const struct record *record) {
    const struct request_record *request = &record->request;

    return (request->flags & REQUEST_FINAL) && record_start(record) >= query->selection.range.from &&
           record_start(record) < query->selection.range.until && request->status >= query->min_status &&
           request->status <= query->max_status && request->duration_ns >= query->min_duration_ns &&
           strstr(record->path, query->path);
}

static int consider(struct search *search, struct found *found) {
    const struct found *bar = bar_of(search);
    struct series *series;
    int r;

    if ((bar && compare(found, bar, search) >= 0) || !passes(search->query, &found->record))
        return 0;
    r = series_set_get(&search->listing->series, found->record.series, &series);
    if (r < 0 || !series->matches)
        return r;

    found->series = series;
    found->record.body = unpacker_of(NULL, 0);
    r = found_list_add(&search->listing->requests, *found);
    if (search->listing->requests.n_items > 2 * search->query->limit)
        sort_and_cut(search);
    return r;
}

/* Each row has a time before which its records started, and the records. The newest come first. */
static int search_rows(struct search *search, sqlite3_stmt *rows) {
    bool wants_newest = search->query->sort == SORT_START && !search->query->ascending;
    int r;

    while ((r = db_next(rows)) > 0) {
        const struct found *bar = bar_of(search);
        struct found found = {0};
        struct unpacker records;

        if (wants_newest && bar && db_integer(rows, 0) <= record_start(&bar->record))
            return 0;

        r = reader_blob(search->reader, rows, 1, &records);
        while (r >= 0 && record_unpack(&records, &found.record))
            r = consider(search, &found);
        if (r < 0 || records.damaged)
            return r < 0 ? r : -EUCLEAN;
    }
    return r;
}

void listing_done(struct listing *listing) {
    found_list_done(&listing->requests);
    series_set_done(&listing->series);
}

int listing_find(struct reader *reader, const struct listing_query *query, struct listing *ret) {
    struct search search = {reader, query, ret};
    struct range range = query->selection.range;
    DB_ROWS rows = NULL;
    int r;

    ret->series = (struct series_set){reader, query->selection.filter, query->selection.n_filter};
    r = db_query(
        reader->db, &rows,
        query->kept_flags
            ? "SELECT start + 1, record FROM kept WHERE start >= ? AND start < ? AND flags & ? ORDER BY start DESC"
            : "SELECT until, records FROM batch WHERE until > ? AND first < ? ORDER BY until DESC",
        {range.from}, {range.until}, {query->kept_flags});
    if (r >= 0)
        r = search_rows(&search, rows);

    sort_and_cut(&search);
    ret->partial = r == -E2BIG;
    return ret->partial ? 0 : r;
}
