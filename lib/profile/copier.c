/* SPDX-License-Identifier: MIT */
#include "profile/memo.h"
#include "profile/profile.h"

struct profile_copier {
    struct profile *to;
    const struct profile *from;

    struct memo strings;
    struct memo functions;
    struct memo stacks;
    struct memo label_sets;

    struct frame *frames; /* the stack being copied */
    size_t frames_capacity;
};

int profile_copier_new(struct profile *to, const struct profile *from, struct profile_copier **ret) {
    struct profile_copier *copier = malloc(sizeof(*copier));

    if (!copier)
        return -ENOMEM;
    *copier = (struct profile_copier){.to = to, .from = from};
    *ret = copier;
    return 0;
}

void profile_copier_free(struct profile_copier *copier) {
    if (!copier)
        return;

    memo_done(&copier->strings);
    memo_done(&copier->functions);
    memo_done(&copier->stacks);
    memo_done(&copier->label_sets);
    free(copier->frames);
    free(copier);
}

int profile_copy_string(struct profile_copier *copier, uint32_t string) {
    int id = memo_get(&copier->strings, string);
    const char *text;

    if (id >= 0)
        return id;
    text = profile_string(copier->from, string);
    return memo_set(&copier->strings, string, profile_intern_string(copier->to, text, strlen(text)));
}

static int copy_function(struct profile_copier *copier, uint32_t function) {
    int id = memo_get(&copier->functions, function), name, file;
    const struct function *from;

    if (id >= 0)
        return id;

    from = profile_function(copier->from, function);
    name = profile_copy_string(copier, from->name);
    if (name < 0)
        return name;
    file = profile_copy_string(copier, from->file);
    if (file < 0)
        return file;
    id = profile_intern_function_ids(copier->to, (struct function){name, file, from->start_line});
    return memo_set(&copier->functions, function, id);
}

int profile_copy_stack(struct profile_copier *copier, uint32_t stack) {
    int id = memo_get(&copier->stacks, stack);
    const struct frame *frames;
    size_t n;

    if (id >= 0)
        return id;

    frames = profile_stack(copier->from, stack, &n);
    if (ARRAY_RESERVE(copier->frames, copier->frames_capacity, n) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < n; i++) {
        int function = copy_function(copier, frames[i].function);

        if (function < 0)
            return function;
        copier->frames[i] = (struct frame){function, frames[i].line};
    }
    return memo_set(&copier->stacks, stack, profile_intern_stack(copier->to, copier->frames, n));
}

int profile_copy_labels(struct profile_copier *copier, uint32_t labels) {
    int id = memo_get(&copier->label_sets, labels);
    struct label copy[PROFILE_MAX_LABELS];
    const struct label *set;
    size_t n;

    if (id >= 0)
        return id;

    set = profile_labels(copier->from, labels, &n);
    for (size_t i = 0; i < n; i++) {
        int key = profile_copy_string(copier, set[i].key);
        int value = key < 0 ? key : profile_copy_string(copier, set[i].value);

        if (value < 0)
            return value;
        copy[i] = (struct label){key, value};
    }
    return memo_set(&copier->label_sets, labels, n > 0 ? profile_intern_labels(copier->to, copy, n) : 0);
}
