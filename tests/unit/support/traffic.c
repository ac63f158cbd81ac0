/* SPDX-License-Identifier: MIT */
#include "traffic.h"

#include <inttypes.h>

#include "base/clock.h"
#include "profiles.h"
#include "unit.h"

static uint32_t intern_stack(struct profile *profile, const char *stack) {
    AUTO_FREE char *copy = strdup(stack);
    struct frame frames[16];
    size_t first = ARRAY_SIZE(frames), n = 0;

    for (char *rest = copy, *frame; (frame = strsep(&rest, ";")); n++) {
        const char *name = strsep(&frame, "|"), *file = frame ? frame : name[0] == '/' ? name : "";

        frames[--first] = (struct frame){(uint32_t)must(profile_intern_function(profile, name, file, 1))};
    }
    return (uint32_t)must(profile_intern_stack(profile, frames + first, n));
}

void traffic_add_sample(struct window *window, const char *stack, const char *labels, struct weight weight) {
    struct sample sample = {intern_stack(window->profile, stack), labels_of(window->profile, labels), 0,
                            weight};

    must(profile_add(window->profile, &sample));
}

struct window *traffic_window(unsigned n_requests, unsigned n_kept, uint64_t seed) {
    const struct weight weight = {10 * NS_PER_MS, 10 * NS_PER_MS, 1};
    struct window *window;
    uint32_t stack;

    must(window_new(&window));
    profile_set_times(window->profile, (struct profile_times){unix_ns(), NS_PER_SEC, 10 * NS_PER_MS});
    stack = intern_stack(window->profile, "/srv/index.php;App\\work|/srv/work.php");

    for (unsigned i = 0; i < n_requests; i++) {
        int index = must(window_add_request(window));
        struct request_record *record = &window->requests[index];
        char labels[128];

        snprintf(labels, sizeof(labels), "entry=index.php,method=GET,request_id=%" PRIx64,
                 random_below(&seed, UINT64_MAX));
        *record = (struct request_record){.flags = REQUEST_FINAL | (i < n_kept ? REQUEST_SLOW : 0),
                                          .labels = labels_of(window->profile, labels),
                                          .start_unix_ns = profile_times(window->profile)->start_unix_ns,
                                          .duration_ns = weight.wall_ns};
        memcpy(record->execution, &seed, sizeof(seed));
        must(profile_add(window->profile,
                         &(struct sample){stack, record->labels, (uint32_t)index + 1, weight}));
    }
    return window;
}
