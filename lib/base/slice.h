/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* Part of a string that belongs to someone else. */
struct slice {
    const char *data;
    size_t size;
};

static inline struct slice slice_of(const char *string) {
    return (struct slice){string, strlen(string)};
}

static inline bool slice_equal(struct slice a, struct slice b) {
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

/* Takes the first item off a list in the settings, where any run of commas and blanks separates items. False
 * if there is none. A NULL list is empty. */
bool list_next(const char **list, struct slice *ret);

bool list_has(const char *list, struct slice item);
