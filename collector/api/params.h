/* SPDX-License-Identifier: MIT */
#pragma once

/* The parameters of a query string. Handlers take those that they know; the rest are label filters.
 * A mistake is -EINVAL, with the parameter's name and what was expected in `error`. */

#include "collector/store/series.h"

#define MAX_PARAMS 1024

struct param {
    const char *name;
    const char *value; /* text, escaped as a profile's strings are */
    bool is_taken;
};

struct params {
    struct param *items; /* distinct, in order of name and value */
    size_t n_items;
    struct buffer strings;
    const char **values;        /* for params_take_all(), by item */
    struct label_match *filter; /* for params_take_selection() */
    struct error *error;
};

/* `params` starts zeroed but for `error`. */
int params_parse(struct params *params, const char *query);
void params_done(struct params *params);

/* True if they ask for the same data, whatever its format. */
bool params_are_equivalent(const struct params *a, const struct params *b);

/* All the values of a parameter that may be repeated. Returns their number. */
size_t params_take_all(struct params *params, const char *name, const char *const **ret);

/* These leave `*value` as it is and return 0 if the parameter is absent, else 1. */
int params_take_string(struct params *params, const char *name, const char **value);
int params_take_number(struct params *params, const char *name, uint64_t min, uint64_t max, uint64_t *value);

/* `choices` ends with NULL, and `*value` is an index into it. */
int params_take_choice(struct params *params, const char *name, const char *const *choices, unsigned *value);

/* Takes from, until and seconds, and all that is left as the filter, so it comes last. The range of `ret` is
 * the default on entry. Relative times count back from `now`. */
int params_take_selection(struct params *params, int64_t now, struct selection *ret);
