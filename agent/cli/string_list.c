/* SPDX-License-Identifier: MIT */
#include "cli/string_list.h"

#include <errno.h>
#include <stdlib.h>

#include "base/array.h"

void string_list_done(struct string_list *list) {
    free(list->items);
    *list = (struct string_list){0};
}

int flag_append(const char *value, void *field, struct error *error) {
    struct string_list *list = field;

    if (!*value)
        return error_set(error, -EINVAL, "expected a value");
    if (ARRAY_RESERVE(list->items, list->capacity, list->n_items + 2) < 0)
        return -ENOMEM;
    list->items[list->n_items++] = value;
    list->items[list->n_items] = NULL;
    return 0;
}
