/* SPDX-License-Identifier: MIT */
#include "cli/busy.h"

#include "profile/amount.h"

void busy_list_done(struct busy_list *list) {
    free(TAKE_PTR(list->requests));
}

static int oldest_first(const void *left, const void *right) {
    const struct busy_request *a = left, *b = right;

    return COMPARE(b->age_ns, a->age_ns);
}

static const char *label_or(const struct busy_list *list, const struct busy_request *request, const char *key,
                            const char *fallback) {
    const char *value = profile_label_value(list->profile, request->record.labels, key);

    return value ? value : fallback;
}

/* Leaf first, without [blocked] or [runnable], which the state tells. */
static const struct frame *frames_of(const struct busy_list *list, const struct busy_request *request,
                                     size_t *ret_n) {
    const struct frame *frames;
    bool is_waiting;

    *ret_n = 0;
    if (request->stack < 0)
        return NULL;
    frames = profile_stack(list->profile, (uint32_t)request->stack, ret_n);
    is_waiting = profile_function_is_wait(list->profile, frames->function);
    *ret_n -= is_waiting;
    return frames + is_waiting;
}

void busy_write_table(struct busy_list *list, size_t max_rows, struct buffer *out) {
    qsort(list->requests, list->n_requests, sizeof(*list->requests), oldest_first);
    buffer_printf(out, "%8s %10s  %-8s  %s\n", "PID", "AGE", "STATE", "REQUEST IN FLIGHT");

    for (size_t i = 0; i < MIN(list->n_requests, max_rows); i++) {
        const struct busy_request *request = &list->requests[i];
        size_t n_frames;
        const struct frame *frames = frames_of(list, request, &n_frames);

        buffer_printf(out, "%8u %9s%c  %-8s  %s %s  in %s  %s\n", request->record.pid,
                      amount_of_time(request->age_ns).text, request->is_older ? '+' : ' ', request->state,
                      label_or(list, request, LABEL_METHOD, "CLI"),
                      profile_string(list->profile, request->record.path),
                      n_frames > 0 ? profile_function_name(list->profile, frames->function) : "?",
                      label_or(list, request, LABEL_REQUEST_ID, ""));
    }
}

void busy_write_stacks(struct busy_list *list, struct buffer *out) {
    qsort(list->requests, list->n_requests, sizeof(*list->requests), oldest_first);

    for (size_t i = 0; i < list->n_requests; i++) {
        const struct busy_request *request = &list->requests[i];
        const char *pool = label_or(list, request, LABEL_POOL, "");
        size_t n_frames;
        const struct frame *frames = frames_of(list, request, &n_frames);

        buffer_printf(out, "%sPID %u", i > 0 ? "\n" : "", request->record.pid);
        if (request->thread != request->record.pid)
            buffer_printf(out, ", thread %u", request->thread);
        buffer_printf(out, "%s%s: %s %s%s\n", pool[0] ? ", pool " : "", pool,
                      label_or(list, request, LABEL_METHOD, "CLI"), label_or(list, request, LABEL_VHOST, ""),
                      profile_string(list->profile, request->record.path));
        buffer_printf(out, "  request %s, %s%s old, %s\n", label_or(list, request, LABEL_REQUEST_ID, ""),
                      request->is_older ? "more than " : "", amount_of_time(request->age_ns).text,
                      request->state);

        for (size_t depth = 0; depth < n_frames; depth++) {
            const struct function *function = profile_function(list->profile, frames[depth].function);

            buffer_printf(out, "    %s", profile_string(list->profile, function->name));
            if (function->file && function->file != function->name)
                buffer_printf(out, "  %s", profile_string(list->profile, function->file));
            if (frames[depth].line)
                buffer_printf(out, ":%u", frames[depth].line);
            buffer_add_string(out, "\n");
        }
    }
}
