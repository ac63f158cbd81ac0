/* SPDX-License-Identifier: MIT */
#include "base/map.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

static size_t home_of(const struct map *map, uint64_t key) {
    return (size_t)(((key ^ (key >> 32)) * UINT64_C(0x9e3779b97f4a7c15)) >> 32) & (map->capacity - 1);
}

/* The slot that holds `key`, or the empty one where it belongs. */
static struct map_slot *probe(const struct map *map, uint64_t key) {
    size_t i = home_of(map, key);

    while (map->slots[i].value && map->slots[i].key != key)
        i = (i + 1) & (map->capacity - 1);
    return &map->slots[i];
}

static int grow(struct map *map) {
    struct map larger = {.capacity = map->capacity ? map->capacity * 2 : 16, .size = map->size};

    larger.slots = calloc(larger.capacity, sizeof(*larger.slots));
    if (!larger.slots)
        return -ENOMEM;

    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            *probe(&larger, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = larger;
    return 0;
}

void map_done(struct map *map, void (*free_value)(void *)) {
    void *value;

    if (free_value)
        MAP_FOREACH(value, map)
            free_value(value);
    free(map->slots);
    *map = (struct map){0};
}

void *map_get(const struct map *map, uint64_t key) {
    return map->size > 0 ? probe(map, key)->value : NULL;
}

int map_put(struct map *map, uint64_t key, void *value) {
    struct map_slot *slot;

    assert(value);
    if (map->size >= map->capacity / 2 && grow(map) < 0)
        return -ENOMEM;

    slot = probe(map, key);
    map->size += !slot->value;
    *slot = (struct map_slot){key, value};
    return 0;
}

void *map_remove(struct map *map, uint64_t key) {
    size_t mask = map->capacity - 1, hole;
    void *value = map_get(map, key);

    if (!value)
        return NULL;

    /* Pull later members of the run back, so that no search stops early at the hole. */
    hole = (size_t)(probe(map, key) - map->slots);
    for (size_t i = (hole + 1) & mask; map->slots[i].value; i = (i + 1) & mask)
        if (((i - home_of(map, map->slots[i].key)) & mask) >= ((i - hole) & mask)) {
            map->slots[hole] = map->slots[i];
            hole = i;
        }
    map->slots[hole].value = NULL;
    map->size--;
    return value;
}

void *map_next(const struct map *map, size_t *position) {
    while (*position < map->capacity) {
        void *value = map->slots[(*position)++].value;

        if (value)
            return value;
    }
    return NULL;
}
