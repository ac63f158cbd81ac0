/* SPDX-License-Identifier: MIT */
#include "export/exporter.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "export/spool.h"

/* A cancelled attempt may have arrived all the same, and not every destination can tell a repeat. */
#define RELOAD_GRACE_NS (1 * NS_PER_SEC)
#define EXIT_GRACE_NS (3 * NS_PER_SEC)

struct exporter {
    const char *state_dir; /* NULL if there is no spool */
    int spool_fd;
    uint64_t next_spool_warning_ns;
    const struct destination_list *list;
    struct sender *prepared[MAX_DESTINATIONS]; /* by position in the next list; NULL where one is in use */

    pthread_mutex_t lock; /* keeps exporter_stats() off the senders while they change */
    struct sender *senders[MAX_DESTINATIONS];
    size_t n_senders;
};

int exporter_new(const char *state_dir, struct exporter **ret, struct error *error) {
    AUTO_CLOSE int spool_fd = state_dir ? spool_open(state_dir, error) : -EBADF;
    struct exporter *exporter;

    if (state_dir && spool_fd < 0)
        return spool_fd;
    exporter = malloc(sizeof(*exporter));
    if (!exporter)
        return -ENOMEM;
    *exporter = (struct exporter){
        .state_dir = state_dir, .spool_fd = TAKE_FD(spool_fd), .lock = PTHREAD_MUTEX_INITIALIZER};
    *ret = exporter;
    return 0;
}

static void replace_spool(struct exporter *exporter) {
    struct error error = {0};
    int r = file_make_parents(exporter->state_dir);

    if (r >= 0)
        r = spool_open(exporter->state_dir, &error);
    if (r >= 0) {
        closep(&exporter->spool_fd);
        exporter->spool_fd = r;
    } else if (log_is_due(&exporter->next_spool_warning_ns)) {
        log_warning(
            "the spool in %s was deleted or moved, and cannot be made again: %s; mend that, or restart the agent",
            exporter->state_dir, error_message(&error, r));
    }
}

/* Someone who is short of disk may delete any of its folders. */
static void mend_spool(struct exporter *exporter) {
    if (!exporter->state_dir)
        return;
    if (!spool_is_in_place(exporter->spool_fd, exporter->state_dir))
        replace_spool(exporter);
    for (size_t i = 0; i < exporter->n_senders; i++)
        sender_mend_spool(exporter->senders[i], exporter->spool_fd);
}

static void free_senders(struct sender *senders[MAX_DESTINATIONS]) {
    for (size_t i = 0; i < MAX_DESTINATIONS; i++)
        if (senders[i])
            sender_free(TAKE_PTR(senders[i]));
}

static void stop_senders(struct exporter *exporter, bool drain, uint64_t grace_ns) {
    uint64_t deadline_ns = monotonic_ns() + grace_ns;

    for (size_t i = 0; i < exporter->n_senders; i++)
        sender_ask_to_stop(exporter->senders[i], drain);
    for (size_t i = 0; i < exporter->n_senders; i++)
        sender_stop(exporter->senders[i], deadline_ns);
}

void exporter_free(struct exporter *exporter) {
    stop_senders(exporter, true, EXIT_GRACE_NS);
    mend_spool(exporter);
    free_senders(exporter->senders);
    free_senders(exporter->prepared);
    closep(&exporter->spool_fd);
    free(exporter);
}

static struct sender **find_sender(struct exporter *exporter, const char *name) {
    for (size_t i = 0; i < exporter->n_senders; i++)
        if (exporter->senders[i] && streq(sender_name(exporter->senders[i]), name))
            return &exporter->senders[i];
    return NULL;
}

int exporter_prepare(struct exporter *exporter, const struct destination_list *list, struct error *error) {
    free_senders(exporter->prepared);
    mend_spool(exporter);

    for (size_t i = 0; i < list->size; i++) {
        const struct destination_options *options = list->items[i];
        int r = find_sender(exporter, options->name)
                    ? 0
                    : sender_new(options, exporter->spool_fd, &exporter->prepared[i]);

        if (r < 0)
            return error_set(error, r, "%s: cannot open its queue: %s", options->name, strerror(-r));
    }
    return 0;
}

static void swap_senders(struct exporter *exporter, const struct destination_list *list) {
    LOCK_SCOPE(&exporter->lock);

    for (size_t i = 0; i < list->size; i++) {
        struct sender **old = find_sender(exporter, list->items[i]->name);

        if (old)
            exporter->prepared[i] = TAKE_PTR(*old);
    }
    free_senders(exporter->senders);
    for (size_t i = 0; i < list->size; i++)
        exporter->senders[i] = TAKE_PTR(exporter->prepared[i]);
    exporter->n_senders = list->size;
    exporter->list = list;
}

void exporter_commit(struct exporter *exporter, const struct destination_list *list) {
    stop_senders(exporter, false, RELOAD_GRACE_NS);
    swap_senders(exporter, list);

    for (size_t i = 0; i < list->size; i++) {
        int r = sender_start(exporter->senders[i], list->items[i]);

        if (r < 0)
            (void)log_error(r, "%s: cannot start its thread: %s; windows will queue until the next reload",
                            list->items[i]->name, strerror(-r));
    }
}

static int encode(const struct window *window, enum window_detail detail, struct buffer *out) {
    CLEANUP(window_freep) struct window *reduced = NULL;
    int r = detail == WINDOW_ALL ? 0 : window_reduce(window, detail, &reduced);

    return r < 0 ? r : envelope_encode(reduced ? reduced : window, NULL, out);
}

void exporter_submit(struct exporter *exporter, const struct window *window) {
    mend_spool(exporter);

    for (enum window_detail detail = WINDOW_ALL; detail <= WINDOW_AGGREGATES; detail++) {
        CLEANUP(buffer_done) struct buffer envelope = {0};

        for (size_t i = 0; i < exporter->n_senders; i++) {
            if (exporter->list->items[i]->detail != detail)
                continue;
            if (envelope.size == 0 && envelope.error == 0)
                envelope.error = encode(window, detail, &envelope) < 0 ? -ENOMEM : 0;
            sender_push(exporter->senders[i], &envelope, detail);
        }
    }
}

size_t exporter_stats(struct exporter *exporter, struct sender_stats ret[MAX_DESTINATIONS]) {
    LOCK_SCOPE(&exporter->lock);

    for (size_t i = 0; i < exporter->n_senders; i++)
        sender_stats(exporter->senders[i], &ret[i]);
    return exporter->n_senders;
}
