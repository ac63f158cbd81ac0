/* SPDX-License-Identifier: MIT */
#pragma once

/* The values of a flag that may be repeated. */

#include "base/error.h"

/* A zeroed list is empty. The strings are borrowed. */
struct string_list {
    const char **items; /* NULL, or ending with NULL */
    size_t n_items;
    size_t capacity;
};

void string_list_done(struct string_list *list);

/* Appends to a `struct string_list`, as a flag's parser. It refuses an empty value. */
int flag_append(const char *value, void *field, struct error *error);
