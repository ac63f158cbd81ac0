/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* A table from a 64-bit key to a function ID and a line, shared by all CPUs with no lock. A key has two
 * places, and a new entry pushes the older of them out. `check` is the key XOR the ID, so an entry torn by
 * two writers matches no key.
 *
 * An ID is stored only after its name was sent. Whoever makes a key must put into it everything that the
 * answer depends on; entries are never invalidated. */

#include "target.h"

#define CACHE_LINE_MASK 0xfffffULL /* a wider one would leave less of the key to tell entries apart */

struct cache_entry {
    __u64 id;
    __u64 check; /* its low bits hold the line; most of those bits of the key chose the pair */
};

static struct cache_entry frame_cache[CACHE_ENTRIES] __attribute__((aligned(32)));

INLINE volatile struct cache_entry *cache_pair(__u64 key) {
    return &frame_cache[key & (CACHE_ENTRIES - 2)];
}

/* The ID, or FUNCTION_ID_UNKNOWN. */
INLINE __u64 cache_get(__u64 key, __u32 *ret_line) {
    volatile struct cache_entry *pair = cache_pair(key);
    __u64 id = pair[0].id, check = pair[0].check;

    if ((check ^ id ^ key) > CACHE_LINE_MASK) {
        id = pair[1].id;
        check = pair[1].check;
        if ((check ^ id ^ key) > CACHE_LINE_MASK)
            return FUNCTION_ID_UNKNOWN;
    }
    *ret_line = check & CACHE_LINE_MASK;
    return id;
}

INLINE void cache_put(__u64 key, __u64 id, __u32 line) {
    volatile struct cache_entry *pair = cache_pair(key);

    if (line > CACHE_LINE_MASK)
        return;
    pair[1].id = pair[0].id;
    pair[1].check = pair[0].check;
    pair[0].id = id;
    pair[0].check = ((key ^ id) & ~CACHE_LINE_MASK) | line;
}
