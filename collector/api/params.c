/* SPDX-License-Identifier: MIT */
#include "collector/api/params.h"

#include <inttypes.h>
#include <microhttpd.h>

#include "base/clock.h"
#include "base/parse.h"
#include "base/text.h"

/* The year 2242. Milliseconds, given by mistake, are far past it. */
#define MAX_TIME (INT64_C(1) << 33)

static int add_decoded(struct params *params, char *encoded) {
    size_t size;
    char *room;

    for (char *plus = encoded; (plus = strchr(plus, '+'));)
        *plus = ' ';
    size = MHD_http_unescape(encoded);
    if (text_is_valid(encoded, size))
        return buffer_add(&params->strings, encoded, size + 1);

    room = buffer_reserve(&params->strings, TEXT_ESCAPED_BYTES(size));
    if (room)
        buffer_commit(&params->strings, text_escape(room, TEXT_ESCAPED_BYTES(size), encoded, size) + 1);
    return params->strings.error;
}

static int compare_params(const void *a, const void *b) {
    const struct param *x = a, *y = b;
    int order = strcmp(x->name, y->name);

    return order != 0 ? order : strcmp(x->value, y->value);
}

int params_parse(struct params *params, const char *query) {
    AUTO_FREE char *copy = strdup(query);
    struct unpacker strings;
    size_t n = 0;

    if (!copy)
        return -ENOMEM;
    for (char *rest = copy, *value; (value = strsep(&rest, "&"));) {
        char *name = strsep(&value, "="), empty[] = "";

        if (!*name && !value)
            continue;
        if (++n > MAX_PARAMS)
            return error_set(params->error, -EINVAL, "the query has more than %d parameters", MAX_PARAMS);
        if (add_decoded(params, name) < 0 || add_decoded(params, value ? value : empty) < 0)
            return -ENOMEM;
    }

    params->items = calloc(n + 1, sizeof(*params->items));
    params->values = calloc(n + 1, sizeof(*params->values));
    params->filter = calloc(n + 1, sizeof(*params->filter));
    if (!params->items || !params->values || !params->filter)
        return -ENOMEM;

    strings = unpacker_of(params->strings.data, params->strings.size);
    for (size_t i = 0; i < n; i++) {
        params->items[i].name = unpack_string(&strings);
        params->items[i].value = unpack_string(&strings);
    }
    qsort(params->items, n, sizeof(*params->items), compare_params);

    for (size_t i = 0; i < n; i++)
        if (i == 0 || compare_params(&params->items[i], &params->items[params->n_items - 1]) != 0) {
            params->values[params->n_items] = params->items[i].value;
            params->items[params->n_items++] = params->items[i];
        }
    return 0;
}

void params_done(struct params *params) {
    free(params->items);
    free(params->values);
    free(params->filter);
    buffer_done(&params->strings);
}

static bool is_presentation(const char *name) {
    return streq(name, "format") || streq(name, "download");
}

static size_t skip_presentation(const struct params *params, size_t i) {
    while (i < params->n_items && is_presentation(params->items[i].name))
        i++;
    return i;
}

bool params_are_equivalent(const struct params *a, const struct params *b) {
    for (size_t i = 0, j = 0;; i++, j++) {
        i = skip_presentation(a, i);
        j = skip_presentation(b, j);
        if (i == a->n_items || j == b->n_items)
            return i == a->n_items && j == b->n_items;
        if (compare_params(&a->items[i], &b->items[j]) != 0)
            return false;
    }
}

size_t params_take_all(struct params *params, const char *name, const char *const **ret) {
    size_t first = 0, n = 0;

    while (first < params->n_items && !streq(params->items[first].name, name))
        first++;
    for (; first + n < params->n_items && streq(params->items[first + n].name, name); n++)
        params->items[first + n].is_taken = true;

    *ret = params->values + first;
    return n;
}

int params_take_string(struct params *params, const char *name, const char **value) {
    const char *const *values;
    size_t n = params_take_all(params, name, &values);

    if (n > 1)
        return error_set(params->error, -EINVAL, "%s: expected only one", name);
    if (n > 0)
        *value = values[0];
    return (int)n;
}

int params_take_number(struct params *params, const char *name, uint64_t min, uint64_t max, uint64_t *value) {
    const char *string = "";
    int r = params_take_string(params, name, &string);

    if (r > 0 && parse_u64(string, min, max, value) < 0)
        return error_set(params->error, -EINVAL, "%s: expected a whole number from %" PRIu64 " to %" PRIu64,
                         name, min, max);
    return r;
}

int params_take_choice(struct params *params, const char *name, const char *const *choices, unsigned *value) {
    CLEANUP(buffer_done) struct buffer list = {0};
    const char *string = "";
    int r = params_take_string(params, name, &string);

    if (r <= 0)
        return r;
    for (unsigned i = 0; choices[i]; i++)
        if (streq(string, choices[i])) {
            *value = i;
            return 1;
        }

    for (unsigned i = 0; choices[i]; i++)
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", choices[i]);
    return list.error ? list.error
                      : error_set(params->error, -EINVAL, "%s: expected one of %s", name, list.data);
}

/* A fraction of a second widens the range. */
static int take_time(struct params *params, const char *name, int64_t now, int64_t *value) {
    const char *string = "";
    int r = params_take_string(params, name, &string);
    bool is_relative = *string == '-';
    uint64_t ns;

    if (r <= 0)
        return r;
    if (parse_duration_ns(string + is_relative, NS_PER_SEC, &ns) < 0 || ns / NS_PER_SEC > MAX_TIME)
        return error_set(params->error, -EINVAL,
                         "%s: expected Unix seconds, or a negative number of seconds before now", name);

    if (is_relative)
        *value = MAX(now - (int64_t)(ns / NS_PER_SEC), 0);
    else
        *value = (int64_t)(ns / NS_PER_SEC) + (streq(name, "until") && ns % NS_PER_SEC > 0);
    return 1;
}

static int take_range(struct params *params, int64_t now, struct range *range) {
    int has_from, has_until, has_seconds;
    uint64_t seconds = 0;

    has_from = take_time(params, "from", now, &range->from);
    if (has_from < 0)
        return has_from;
    has_until = take_time(params, "until", now, &range->until);
    if (has_until < 0)
        return has_until;
    has_seconds = params_take_number(params, "seconds", 1, MAX_TIME, &seconds);
    if (has_seconds < 0)
        return has_seconds;

    if (has_from && has_until && range->from > range->until)
        return error_set(params->error, -EINVAL, "from: expected a time before until");
    if (has_seconds && !has_from)
        range->from = MAX((has_until ? range->until : now) - (int64_t)seconds, 0);
    return 0;
}

int params_take_selection(struct params *params, int64_t now, struct selection *ret) {
    int r = take_range(params, now, &ret->range);

    if (r < 0)
        return r;

    ret->filter = params->filter;
    ret->n_filter = 0;
    for (const struct param *param = params->items; param < params->items + params->n_items; param++) {
        const char *key = skip_prefix(param->name, "label.");

        if (param->is_taken || is_presentation(param->name) || streq(param->name, "clock"))
            continue;
        key = key ? key : param->name;
        if (streq(key, LABEL_REQUEST_ID) || streq(param->name, "execution"))
            return error_set(
                params->error, -EINVAL,
                "%s: only profile, executions and execution-timeline look requests up, by request_id",
                param->name);
        params->filter[ret->n_filter++] = (struct label_match){key, param->value};
    }
    labels_sort_by_key(params->filter, ret->n_filter);
    return 0;
}
