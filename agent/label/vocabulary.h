/* SPDX-License-Identifier: MIT */
#pragma once

/* A bounded set of words that is learnt from traffic, for label values that clients choose.
 *
 * Words form a tree, and are known by a hash of their path in it. While there is plenty of room a word is
 * admitted on first sight, so a small site is named in full at once. The rest of the room is for words that
 * keep coming back: a scanner that came first cannot shut out a real route. Nothing is ever evicted. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/map.h"

#define VOCABULARY_ROOT 0
#define VOCABULARY_SIGHTINGS 8 /* what it takes to be admitted late */
#define VOCABULARY_CANDIDATES 1024

struct vocabulary_room {
    unsigned n_words;
    unsigned n_children; /* of any word but the root */
    unsigned n_root_children;
};

struct vocabulary_limits {
    struct vocabulary_room at_first_sight;
    struct vocabulary_room at_most;
};

/* Starts zeroed, but for `limits`. */
struct vocabulary {
    const struct vocabulary_limits *limits;
    struct map words; /* of unsigned: how many children each has */
    unsigned n_root_children;
    struct {
        uint64_t word;
        unsigned sightings;
    } candidates[VOCABULARY_CANDIDATES];
};

void vocabulary_done(struct vocabulary *vocabulary);

/* If the word is or becomes a child of `*position`, moves there and returns true. */
bool vocabulary_admit(struct vocabulary *vocabulary, uint64_t *position, const char *word, size_t size);

/* The same for a word of our own, which only the limit on the whole vocabulary can keep out. */
bool vocabulary_admit_placeholder(struct vocabulary *vocabulary, uint64_t *position, const char *word);
