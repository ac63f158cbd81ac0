/* SPDX-License-Identifier: MIT */
/* Request records as JSON: lists of them, and the executions of an ID. */

#include "base/hex.h"
#include "base/parse.h"
#include "base/text.h"
#include "collector/api/call.h"
#include "collector/store/executions.h"
#include "collector/store/listing.h"

#define MAX_LISTED 1000
#define MAX_STATUS 999

/* A list is worth having soon rather than whole: it gets this share of a query's budget. */
#define LISTING_BUDGET_DIVISOR 4

static json_t *flags_to_json(uint32_t flags) {
    static const struct {
        enum request_flag flag;
        const char *name;
    } names[] = {
        {REQUEST_DEBUG, "debug"},
        {REQUEST_SLOW, "slow"},
        {REQUEST_FAILED, "failed"},
        {REQUEST_KILLED, "killed"},
        {REQUEST_CAPPED, "capped"},
        {REQUEST_COARSENED, "coarsened"},
        {REQUEST_APPROXIMATE, "approximate"},
        {REQUEST_CUT_SHORT, "cut_short"},
        {REQUEST_CLI, "cli"},
    };
    json_auto_t *list = json_array();

    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if ((flags & names[i].flag) && json_array_append_new(list, json_string(names[i].name)) < 0)
            return NULL;
    return TAKE_PTR(list);
}

static json_t *labels_to_json(const struct series *series) {
    json_auto_t *labels = json_object();
    struct label_match label;

    for (size_t position = 0; series_next_label(series, &position, &label);)
        if (json_object_set_new(labels, label.key, json_string(label.value)) < 0)
            return NULL;
    return TAKE_PTR(labels);
}

static json_t *request_to_json(const struct found *found, bool has_timeline) {
    const struct request_record *request = &found->record.request;
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        {"start_unix_ms", request->start_unix_ns / NS_PER_MS},
        {"duration_ns", request->duration_ns},
        {"cpu_ns", request->cpu_ns},
        {"blocked_ns", request->blocked_ns},
        {"runnable_ns", request->runnable_ns},
        {"waits", request->n_waits},
        {"peak_memory_bytes", request->peak_memory_bytes},
        {"status", request->status},
        {"pid", request->pid},
    };
    char key[HEX_BYTES(EXECUTION_KEY_BYTES)];
    json_auto_t *json =
        json_pack("{ss ss ss sb sb}", "request_id", found->record.id, "execution",
                  hex_encode(key, request->execution, EXECUTION_KEY_BYTES), "path", found->record.path,
                  "final", (request->flags & REQUEST_FINAL) != 0, "has_timeline", has_timeline);

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        if (json_object_set_new(json, numbers[i].name, json_integer((json_int_t)numbers[i].value)) < 0)
            return NULL;
    if (json_object_set_new(json, "labels", labels_to_json(found->series)) < 0 ||
        json_object_set_new(json, "flags", flags_to_json(request->flags)) < 0)
        return NULL;
    return TAKE_PTR(json);
}

static int take_status(struct call *call, struct listing_query *query) {
    const char *status = "";
    int r = params_take_string(&call->params, "status", &status);
    uint64_t code;

    if (r <= 0) {
        query->max_status = UINT32_MAX;
    } else if (*status >= '1' && *status <= '9' && streq(status + 1, "xx")) {
        query->min_status = (uint32_t)(*status - '0') * 100;
        query->max_status = query->min_status + 99;
    } else if (parse_u64(status, 0, MAX_STATUS, &code) >= 0) {
        query->min_status = query->max_status = (uint32_t)code;
    } else {
        return error_set(&call->error, -EINVAL,
                         "status: expected a code such as 503, or a class such as 5xx");
    }
    return r;
}

static int take_listing_query(struct call *call, struct listing_query *ret) {
    static const char *const kinds[] = {"recent", "slow", "failed", "debug", NULL};
    static const uint32_t flags_of_kinds[] = {0, REQUEST_SLOW, REQUEST_FAILED | REQUEST_KILLED,
                                              REQUEST_DEBUG};
    static const char *const orders[] = {"desc", "asc", NULL};
    static const char *const sorts[] = {
        [SORT_START] = "start",     [SORT_DURATION] = "duration", [SORT_CPU] = "cpu",
        [SORT_BLOCKED] = "blocked", [SORT_RUNNABLE] = "runnable", [SORT_WAITS] = "waits",
        [SORT_MEMORY] = "memory",   [SORT_STATUS] = "status",     NULL,
    };
    struct params *params = &call->params;
    unsigned kind = 0, order = 0, sort = SORT_START;
    uint64_t limit = 100, min_duration_ms = 0;

    *ret = (struct listing_query){.path = ""};
    if (params_take_choice(params, "kind", kinds, &kind) < 0 ||
        params_take_choice(params, "sort", sorts, &sort) < 0 ||
        params_take_choice(params, "order", orders, &order) < 0 ||
        params_take_number(params, "limit", 1, MAX_LISTED, &limit) < 0 ||
        params_take_number(params, "min_duration_ms", 0, UINT32_MAX, &min_duration_ms) < 0 ||
        params_take_string(params, "path", &ret->path) < 0 || take_status(call, ret) < 0)
        return -EINVAL;

    ret->kept_flags = flags_of_kinds[kind];
    ret->sort = sort;
    ret->ascending = order > 0;
    ret->limit = limit;
    ret->min_duration_ns = min_duration_ms * NS_PER_MS;
    return call_take_selection(call, &ret->selection);
}

int handle_requests(struct call *call) {
    CLEANUP(listing_done) struct listing listing = {0};
    json_auto_t *list = json_array();
    struct listing_query query;
    int r;

    call->reader.budget_bytes /= LISTING_BUDGET_DIVISOR;
    r = take_listing_query(call, &query);
    if (r >= 0)
        r = listing_find(&call->reader, &query, &listing);
    if (r < 0)
        return r;

    for (size_t i = 0; i < listing.requests.n_items; i++) {
        const struct found *found = &listing.requests.items[i];

        if (json_array_append_new(list, request_to_json(found, found->record.has_timeline)) < 0)
            return -ENOMEM;
    }
    return call_reply_json(call, json_pack("{sb sb sO}", "truncated", listing.truncated, "partial",
                                           listing.partial, "requests", list));
}

int call_find_executions(struct call *call, struct executions *ret) {
    uint8_t keys[MAX_PARAMS][EXECUTION_KEY_BYTES];
    struct execution_query query = {.keys = keys};
    const char *const *hex_keys;
    int r;

    query.n_ids = params_take_all(&call->params, LABEL_REQUEST_ID, &query.ids);
    if (query.n_ids == 0)
        return error_set(&call->error, -EINVAL, "request_id: expected at least one");
    query.n_keys = params_take_all(&call->params, "execution", &hex_keys);
    for (size_t i = 0; i < query.n_keys; i++)
        if (hex_decode(hex_keys[i], keys[i], EXECUTION_KEY_BYTES) < 0)
            return error_set(&call->error, -EINVAL, "execution: expected %d hex digits",
                             2 * EXECUTION_KEY_BYTES);

    r = call_take_selection(call, &query.selection);
    if (r >= 0)
        r = executions_find(&call->reader, &query, ret);
    if (r < 0 || ret->n_items > 0)
        return r;
    if (ret->truncated)
        return -E2BIG;
    return error_set(&call->error, -ENOENT,
                     "no such request: it may still be on its way, or have passed its retention");
}

static json_t *execution_to_json(const struct execution *execution) {
    json_auto_t *json = request_to_json(execution->fragments, execution->has_timeline);
    struct weight total = execution_total(execution);

    if (json_object_set_new(json, "complete", json_boolean(execution->is_complete)) < 0 ||
        json_object_set_new(json, "sampled_cpu_ns", json_integer((json_int_t)total.cpu_ns)) < 0 ||
        json_object_set_new(json, "sampled_wall_ns", json_integer((json_int_t)total.wall_ns)) < 0)
        return NULL;
    return TAKE_PTR(json);
}

int handle_executions(struct call *call) {
    CLEANUP(executions_done) struct executions executions = {0};
    json_auto_t *list = json_array();
    int r = call_find_executions(call, &executions);

    if (r < 0)
        return r;
    for (size_t i = 0; i < MIN(executions.n_items, MAX_LISTED); i++)
        if (json_array_append_new(list, execution_to_json(&executions.items[i])) < 0)
            return -ENOMEM;
    return call_reply_json(call, json_pack("{sb sO}", "truncated",
                                           executions.truncated || executions.n_items > MAX_LISTED,
                                           "executions", list));
}
