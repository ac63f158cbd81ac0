/* SPDX-License-Identifier: MIT */
#include "collector/store/found.h"

#include "base/array.h"

#define MAX_LIST_BYTES (64 * MIB)

static size_t bytes_of(const struct record *record) {
    return strlen(record->id) + 1 + strlen(record->path) + 1 + unpacker_left(&record->body);
}

void found_list_done(struct found_list *list) {
    found_list_cut(list, 0);
    free(list->items);
    *list = (struct found_list){0};
}

int found_list_add(struct found_list *list, struct found found) {
    struct record *record = &found.record;
    size_t bytes = bytes_of(record), body_size = unpacker_left(&record->body);
    char *path, *body;

    if (list->bytes + bytes > MAX_LIST_BYTES)
        return -E2BIG;
    if (ARRAY_RESERVE(list->items, list->capacity, list->n_items + 1) < 0)
        return -ENOMEM;
    found.bytes = malloc(bytes);
    if (!found.bytes)
        return -ENOMEM;

    path = stpcpy(found.bytes, record->id) + 1;
    body = stpcpy(path, record->path) + 1;
    memcpy(body, record->body.at, body_size);
    record->id = found.bytes;
    record->path = path;
    record->body = unpacker_of(body, body_size);

    list->items[list->n_items++] = found;
    list->bytes += bytes;
    return 0;
}

void found_list_cut(struct found_list *list, size_t n_items) {
    while (list->n_items > n_items) {
        struct found *last = &list->items[--list->n_items];

        list->bytes -= bytes_of(&last->record);
        free(last->bytes);
    }
}
