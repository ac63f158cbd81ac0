/* SPDX-License-Identifier: MIT */
#pragma once

/* A hash table from 64-bit keys to non-NULL pointers that the caller owns. A zeroed map is empty. */

#include <stddef.h>
#include <stdint.h>

struct map_slot {
    uint64_t key;
    void *value;
};

struct map {
    struct map_slot *slots;
    size_t capacity;
    size_t size;
};

/* Empties the map, passing each value to `free_value` unless that is NULL. */
void map_done(struct map *map, void (*free_value)(void *));

void *map_get(const struct map *map, uint64_t key);

/* Adds or replaces. */
int map_put(struct map *map, uint64_t key, void *value);

/* Returns the value that was there, or NULL. */
void *map_remove(struct map *map, uint64_t key);

void *map_next(const struct map *map, size_t *position);

/* Nothing may be added or removed inside the loop. */
#define MAP_FOREACH(value, map) for (size_t position_ = 0; ((value) = map_next(map, &position_));)
