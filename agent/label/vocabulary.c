/* SPDX-License-Identifier: MIT */
#include "label/vocabulary.h"

#include <string.h>
#include <xxhash.h>

#include "base/cleanup.h"

void vocabulary_done(struct vocabulary *vocabulary) {
    map_done(&vocabulary->words, free);
}

/* Words that share a slot cancel each other's sightings, so only one that outnumbers the passers-by wins. */
static bool keeps_coming_back(struct vocabulary *vocabulary, uint64_t word) {
    __auto_type candidate = &vocabulary->candidates[word % VOCABULARY_CANDIDATES];

    if (candidate->sightings == 0)
        candidate->word = word;
    if (candidate->word != word) {
        candidate->sightings--;
        return false;
    }
    if (++candidate->sightings < VOCABULARY_SIGHTINGS)
        return false;
    candidate->sightings = 0;
    return true;
}

static bool has_room(const struct vocabulary *vocabulary, const struct vocabulary_room *room, uint64_t parent,
                     unsigned n_siblings) {
    return vocabulary->words.size < room->n_words &&
           n_siblings < (parent == VOCABULARY_ROOT ? room->n_root_children : room->n_children);
}

static bool learn(struct vocabulary *vocabulary, uint64_t parent, uint64_t word, bool is_placeholder) {
    const struct vocabulary_limits *limits = vocabulary->limits;
    unsigned *n_siblings =
        parent == VOCABULARY_ROOT ? &vocabulary->n_root_children : map_get(&vocabulary->words, parent);
    unsigned n_rivals = is_placeholder ? 0 : *n_siblings;
    unsigned *n_children;

    if (!has_room(vocabulary, &limits->at_first_sight, parent, n_rivals) &&
        !(has_room(vocabulary, &limits->at_most, parent, n_rivals) && keeps_coming_back(vocabulary, word)))
        return false;

    n_children = calloc(1, sizeof(*n_children));
    if (!n_children || map_put(&vocabulary->words, word, n_children) < 0) {
        free(n_children);
        return false;
    }
    *n_siblings += !is_placeholder;
    return true;
}

static bool admit(struct vocabulary *vocabulary, uint64_t *position, const char *text, size_t size,
                  bool is_placeholder) {
    uint64_t word = XXH3_64bits_withSeed(text, size, *position);

    if (!map_get(&vocabulary->words, word) && !learn(vocabulary, *position, word, is_placeholder))
        return false;
    *position = word;
    return true;
}

bool vocabulary_admit(struct vocabulary *vocabulary, uint64_t *position, const char *word, size_t size) {
    return admit(vocabulary, position, word, size, false);
}

bool vocabulary_admit_placeholder(struct vocabulary *vocabulary, uint64_t *position, const char *word) {
    return admit(vocabulary, position, word, strlen(word), true);
}
