/* SPDX-License-Identifier: MIT */
#include "capture/admission.h"

#include <ctype.h>
#include <strings.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/defaults.h"
#include "base/secret.h"
#include "base/slice.h"
#include "base/text.h"

#define NS_PER_MINUTE (60 * NS_PER_SEC)

/* All endpoints together may keep this many times as much as one. */
#define HOST_CAP_FACTOR 30

void admission_done(struct admission *admission) {
    map_done(&admission->n_kept_by_endpoint, free);
}

/* Requests are not judged quite in the order of their times, so the minute only moves forward. */
static void turn_minute(struct admission *admission, uint64_t now_ns) {
    if (now_ns / NS_PER_MINUTE <= admission->minute)
        return;
    admission_done(admission);
    *admission = (struct admission){.minute = now_ns / NS_PER_MINUTE};
}

/* The header is NAME or NAME=VALUE, separated by a semicolon and any space after it. There is no quoting and
 * no other trimming; names are case-sensitive, and the last of equal names wins. */
static bool has_trigger(const char *value, const char *triggers, struct slice *ret_token) {
    bool found = false;

    while (*value) {
        size_t size = strcspn(value, ";");
        struct slice name = {value, strcspn(value, ";=")};

        found = found || list_has(triggers, name);
        if (skip_prefix(value, "token") == value + name.size)
            *ret_token = name.size < size ? (struct slice){value + name.size + 1, size - name.size - 1}
                                          : (struct slice){0};

        value += size;
        if (*value == ';')
            for (value++; isspace((unsigned char)*value);)
                value++;
    }
    return found;
}

enum debug_verdict admission_debug(struct admission *admission, const struct debug_options *options,
                                   const char *value, const char *pool, unsigned n_running, uint64_t now_ns) {
    struct slice token = {0};

    if (!options->header || !value[0] || (options->pools && !list_has(options->pools, slice_of(pool))))
        return DEBUG_NOT_ASKED;
    if (!has_trigger(value, options->triggers, &token) &&
        strcasecmp(options->header, WIKIMEDIA_DEBUG_HEADER) == 0)
        return DEBUG_NOT_ASKED;
    if (options->token && !secret_slice_equals(slice_of(options->token), token))
        return DEBUG_REFUSED;

    turn_minute(admission, now_ns);
    if (n_running >= options->max_concurrent || admission->n_debug >= options->max_per_minute)
        return DEBUG_REFUSED;
    admission->n_debug++;
    return DEBUG_ADMITTED;
}

bool admission_keep(struct admission *admission, unsigned max_per_minute, const char *endpoint,
                    uint64_t now_ns) {
    uint64_t key = XXH3_64bits(endpoint, strlen(endpoint));
    unsigned *n_kept;

    turn_minute(admission, now_ns);
    if (admission->n_kept >= (uint64_t)max_per_minute * HOST_CAP_FACTOR)
        return false;

    n_kept = map_get(&admission->n_kept_by_endpoint, key);
    if (!n_kept) {
        n_kept = calloc(1, sizeof(*n_kept));
        if (!n_kept || map_put(&admission->n_kept_by_endpoint, key, n_kept) < 0) {
            free(n_kept);
            return false;
        }
    }
    if (*n_kept >= max_per_minute)
        return false;
    ++*n_kept;
    admission->n_kept++;
    return true;
}
