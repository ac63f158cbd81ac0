/* SPDX-License-Identifier: MIT */
#include "collector/store/executions.h"

#include "base/array.h"
#include "base/text.h"
#include "collector/store/dictionary.h"

#define MAX_FRAGMENTS 100000

struct search {
    struct reader *reader;
    const struct execution_query *query;
    struct executions *executions;
    const char *id;
};

static bool has_wanted_key(const struct execution_query *query, const struct record *record) {
    for (size_t i = 0; i < query->n_keys; i++)
        if (memcmp(query->keys[i], record->request.execution, EXECUTION_KEY_BYTES) == 0)
            return true;
    return query->n_keys == 0;
}

static int consider(struct search *search, struct found found) {
    struct found_list *fragments = &search->executions->fragments;
    struct range range = search->query->selection.range;
    int64_t start = record_start(&found.record);
    struct series *series;
    int r;

    if (!streq(found.record.id, search->id) || start < range.from || start >= range.until ||
        !has_wanted_key(search->query, &found.record))
        return 0;

    r = series_set_get(&search->executions->series, found.record.series, &series);
    if (r < 0 || !series->matches)
        return r;
    found.series = series;
    return fragments->n_items < MAX_FRAGMENTS ? found_list_add(fragments, found) : -E2BIG;
}

static int consider_kept(struct search *search, sqlite3_stmt *rows) {
    struct found found = {.is_kept = true, .row = db_integer(rows, 0)};
    struct unpacker head;
    int r;

    r = db_blob(rows, 1, &head);
    if (r < 0 || !record_unpack(&head, &found.record))
        return r < 0 ? r : -EUCLEAN;
    r = reader_blob(search->reader, rows, 2, &found.record.body);
    return r < 0 ? r : consider(search, found);
}

static int search_kept(struct search *search) {
    struct range range = search->query->selection.range;
    DB_ROWS rows = NULL;
    int r = db_query(
        search->reader->db, &rows,
        "SELECT id, record, body FROM kept WHERE hash = ? AND start >= ? AND start < ? ORDER BY start DESC",
        {request_id_hash(search->id)}, {range.from}, {range.until});

    while (r >= 0 && (r = db_next(rows)) > 0)
        r = consider_kept(search, rows);
    return r;
}

static int consider_batch(struct search *search, sqlite3_stmt *rows) {
    struct found found = {.row = db_integer(rows, 0)};
    struct unpacker records;
    int r;

    r = reader_blob(search->reader, rows, 1, &records);
    while (r >= 0 && record_unpack(&records, &found.record))
        r = consider(search, found);
    return r < 0 ? r : unpacker_result(&records);
}

static int search_part(struct search *search, int64_t part) {
    struct range range = search->query->selection.range;
    DB_ROWS rows = NULL;
    int r = reader_spend(search->reader, 0);

    if (r >= 0)
        r = db_query(
            search->reader->db, &rows,
            "SELECT id, records FROM batch_index CROSS JOIN batch ON id = batch "
            "WHERE batch_index.part = ? AND hash = ? AND until > ? AND first < ? ORDER BY batch DESC",
            {part}, {request_id_hash(search->id)}, {range.from}, {range.until});
    while (r >= 0 && (r = db_next(rows)) > 0)
        r = consider_batch(search, rows);
    return r;
}

/* By execution. Within one, by fragment from the latest; the copy that counts leads. */
static int compare_fragments(const void *a, const void *b) {
    const struct found *x = a, *y = b;
    int order = memcmp(x->record.request.execution, y->record.request.execution, EXECUTION_KEY_BYTES);

    if (order == 0)
        order = COMPARE(y->record.request.fragment, x->record.request.fragment);
    if (order == 0)
        order = COMPARE(y->is_kept, x->is_kept);
    return order != 0 ? order : COMPARE(x->row, y->row);
}

static int compare_executions(const void *a, const void *b) {
    const struct request_record *x = &((const struct execution *)a)->fragments->record.request;
    const struct request_record *y = &((const struct execution *)b)->fragments->record.request;
    int order = COMPARE(y->start_unix_ns, x->start_unix_ns);

    return order != 0 ? order : memcmp(x->execution, y->execution, EXECUTION_KEY_BYTES);
}

static bool is_same_execution(const struct found *a, const struct found *b) {
    return memcmp(a->record.request.execution, b->record.request.execution, EXECUTION_KEY_BYTES) == 0;
}

static void drop_repeats(struct found_list *list) {
    size_t n = 0;

    for (size_t i = 0; i < list->n_items; i++) {
        struct found item = list->items[i];

        if (n > 0 && is_same_execution(&item, &list->items[n - 1]) &&
            item.record.request.fragment == list->items[n - 1].record.request.fragment)
            continue;
        list->items[i] = list->items[n];
        list->items[n++] = item;
    }
    found_list_cut(list, n);
}

static int assemble(struct executions *executions) {
    struct found_list *list = &executions->fragments;

    if (list->n_items == 0)
        return 0;
    qsort(list->items, list->n_items, sizeof(*list->items), compare_fragments);
    drop_repeats(list);

    executions->items = calloc(list->n_items + 1, sizeof(*executions->items));
    if (!executions->items)
        return -ENOMEM;

    for (const struct found *latest = list->items, *end = latest + list->n_items; latest < end;) {
        const struct request_record *request = &latest->record.request;
        bool has_timeline = latest->is_kept && latest->record.has_timeline;
        size_t n = 1;

        while (latest + n < end && is_same_execution(latest, latest + n))
            n++;
        executions->items[executions->n_items++] = (struct execution){
            .fragments = latest,
            .n_fragments = has_timeline ? 1 : n,
            .has_timeline = has_timeline,
            .is_complete = has_timeline || ((request->flags & REQUEST_FINAL) && n - 1 == request->fragment),
        };
        latest += n;
    }
    qsort(executions->items, executions->n_items, sizeof(*executions->items), compare_executions);
    return 0;
}

void executions_done(struct executions *executions) {
    free(executions->items);
    found_list_done(&executions->fragments);
    series_set_done(&executions->series);
}

int executions_find(struct reader *reader, const struct execution_query *query, struct executions *ret) {
    struct search search = {reader, query, ret};
    int64_t first_part = INT64_MAX;
    int r;

    ret->series = (struct series_set){reader, query->selection.filter, query->selection.n_filter};
    r = db_get(reader->db, &first_part, "SELECT min(part) FROM batch_index");

    for (size_t i = 0; i < query->n_ids && r >= 0; i++) {
        size_t n_before = ret->fragments.n_items;

        search.id = query->ids[i];
        r = search_kept(&search);
        for (int64_t part = reader->state.values[STATE_INDEX_PART]; part >= first_part && r >= 0; part--)
            r = search_part(&search, part);
        ret->n_missing_ids += ret->fragments.n_items == n_before;
    }

    ret->truncated = r == -E2BIG;
    return r < 0 && !ret->truncated ? r : assemble(ret);
}

/* Steps through the samples or the spans in a fragment's body. */
struct body_reader {
    struct unpacker in;
    bool is_timeline;
    uint64_t period_ns;
    struct span span; /* its stack is the dictionary's */
};

static struct body_reader body_reader_for(const struct execution *execution, size_t fragment) {
    return (struct body_reader){execution->fragments[fragment].record.body, execution->has_timeline};
}

static bool body_next(struct body_reader *body) {
    if (unpacker_left(&body->in) == 0)
        return false;

    if (body->is_timeline) {
        body->span.offset_ns += unpack_number(&body->in);
        body->span.stack = 0;
    }
    body->span.stack += (uint32_t)unpack_number(&body->in);
    body->span.weight = unpack_weight(&body->in, &body->period_ns);
    return !body->in.damaged;
}

struct weight execution_total(const struct execution *execution) {
    struct weight total = {0};

    for (size_t i = 0; i < execution->n_fragments; i++)
        for (struct body_reader body = body_reader_for(execution, i); body_next(&body);)
            (void)weight_add_checked(&total, &body.span.weight);
    return total;
}

static int intern_labels_of(const struct found *fragment, struct profile *profile) {
    struct label_match labels[PROFILE_MAX_LABELS] = {{LABEL_REQUEST_ID, fragment->record.id}};
    size_t n = *fragment->record.id != '\0', position = 0;

    while (n < PROFILE_MAX_LABELS && series_next_label(fragment->series, &position, &labels[n]))
        n++;
    return intern_label_strings(profile, labels, n);
}

static int add_execution(const struct execution *execution, struct profile *profile, struct sums *sums) {
    int labels = intern_labels_of(execution->fragments, profile), r = labels;

    for (size_t i = 0; i < execution->n_fragments && r >= 0; i++) {
        struct body_reader body = body_reader_for(execution, i);

        while (r >= 0 && body_next(&body))
            r = sums_add(sums, body.span.stack, (uint32_t)labels, &body.span.weight);
        if (r >= 0)
            r = unpacker_result(&body.in);
    }
    return r;
}

int executions_to_profile(struct reader *reader, const struct executions *executions,
                          struct profile *profile) {
    CLEANUP(sums_done) struct sums sums = {0};
    int r = 0;

    for (size_t i = 0; i < executions->n_items && r >= 0; i++)
        r = add_execution(&executions->items[i], profile, &sums);
    return r < 0 ? r : sums_load(reader, &sums, profile);
}

int execution_to_window(struct reader *reader, const struct execution *execution, struct window *window) {
    CLEANUP(stack_loader_done) struct stack_loader loader = stack_loader_for(reader, window->profile);
    const struct record *record = &execution->fragments->record;
    struct body_reader body = body_reader_for(execution, 0);
    struct request_record *request;
    int labels, path, index;
    size_t capacity = 0;

    labels = intern_labels_of(execution->fragments, window->profile);
    path = profile_intern_string(window->profile, record->path, strlen(record->path));
    index = window_add_request(window);
    if (labels < 0 || path < 0 || index < 0)
        return -ENOMEM;

    request = &window->requests[index];
    *request = record->request;
    request->labels = (uint32_t)labels;
    request->path = (uint32_t)path;

    while (body_next(&body)) {
        int stack = stack_load(&loader, body.span.stack);

        if (stack < 0)
            return stack;
        if (ARRAY_RESERVE(request->spans, capacity, request->n_spans + 1) < 0)
            return -ENOMEM;
        request->spans[request->n_spans++] =
            (struct span){body.span.offset_ns, (uint32_t)stack, body.span.weight};
    }
    return unpacker_result(&body.in);
}
