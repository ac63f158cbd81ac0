/* SPDX-License-Identifier: MIT */
#include "capture/worker.h"

#include "base/clock.h"
#include "base/text.h"
#include "capture/fields.h"

#define POOL_TITLE_PREFIX "php-fpm: pool "

int worker_new(const struct process_event *event, const struct worker *parent, const struct ledger *ledger,
               struct worker **ret) {
    struct worker *worker = malloc(sizeof(*worker));
    bool is_copy = parent && event->event.flags & EVENT_FORKED;

    if (!worker)
        return -ENOMEM;
    *worker = (struct worker){
        .pid = event->event.pid,
        .forked_from = is_copy ? parent->pid : 0,
        .run_ns = event->run_ns,
        .last_seen_ns = event->event.flags & (EVENT_FORKED | EVENT_EXECED) ? event->event.time_ns : 0,
        .idle_labels = -1,
        .is_supported = event->is_supported,
        .is_starting = event->event.flags & EVENT_EXECED,
    };

    /* A short run may be over by now; it ran where its parent does. */
    if (is_copy)
        worker->facts = parent->facts;
    else if (process_facts_read_cgroup(&worker->facts, (pid_t)worker->pid) < 0)
        process_facts_read_cgroup(&worker->facts, (pid_t)event->parent_pid);
    text_escape(worker->facts.php_version, sizeof(worker->facts.php_version), event->version,
                strnlen(event->version, sizeof(event->version)));
    worker->facts.uid = event->uid;

    worker_refilter(worker, ledger);
    *ret = worker;
    return 0;
}

void worker_free(void *worker) {
    if (worker)
        timeline_done(&((struct worker *)worker)->execution.timeline);
    free(worker);
}

void worker_refilter(struct worker *worker, const struct ledger *ledger) {
    worker->is_included = labeller_includes(ledger->options.labeller, &worker->facts);
    worker->idle_labels = -1;
}

void worker_learn(struct worker *worker, const struct ledger *ledger,
                  const struct request_begin_event *event) {
    const char *pool = memchr(event->title, '\0', sizeof(event->title))
                           ? skip_prefix(event->title, POOL_TITLE_PREFIX)
                           : NULL;

    if (!pool && event->uid == worker->facts.uid)
        return;
    if (pool)
        text_escape(worker->facts.pool, sizeof(worker->facts.pool), pool, strlen(pool));
    worker->facts.uid = event->uid;
    worker_refilter(worker, ledger);
}

/* PHP's own note of when a request began, within what we know to be possible. It is the process's word, and
 * follows the time of day. */
static uint64_t php_start_ns(const struct ledger *ledger, uint64_t php_time, uint64_t earliest_ns,
                             uint64_t latest_ns) {
    double unix_sec, start_ns;

    memcpy(&unix_sec, &php_time, sizeof(unix_sec));
    start_ns = unix_sec * (double)NS_PER_SEC - (double)(int64_t)ledger->unix_offset_ns;
    if (!(unix_sec > 0 && start_ns >= 0 && start_ns < (double)latest_ns))
        return latest_ns;
    return MIN(MAX((uint64_t)start_ns, earliest_ns), latest_ns);
}

static int add_idle_tick(struct worker *worker, struct ledger *ledger, uint32_t stack, unsigned flags) {
    struct profile *profile = ledger->window->profile;

    if (worker->idle_labels < 0)
        worker->idle_labels = labeller_labels(ledger->options.labeller, &worker->facts, NULL, profile);
    if (worker->idle_labels < 0)
        return worker->idle_labels;
    return profile_add(profile, &(struct sample){stack, (uint32_t)worker->idle_labels, 0,
                                                 ledger_tick_weight(ledger, flags)});
}

int worker_settle(struct worker *worker, struct ledger *ledger) {
    struct execution *execution = &worker->execution;
    uint32_t n_ticks = TAKE_VALUE(worker->n_early_ticks, 0);
    int r = 0;

    for (uint32_t i = 0; r >= 0 && i < n_ticks; i++)
        r = execution->seen_ns
                ? execution_tick(execution, ledger, worker->early_stack, execution->start_ns, 0)
                : add_idle_tick(worker, ledger, worker->early_stack, 0);
    return r;
}

int worker_begin_request(struct worker *worker, struct ledger *ledger,
                         const struct request_begin_event *event, const char *const fields[static N_FIELDS],
                         bool is_debug) {
    bool is_cli = event->server == SERVER_CLI, is_whole_run = is_cli && worker->is_starting;
    char trace_id[TRACE_ID_BYTES + 1];
    struct execution_start start = {
        .pid = worker->pid,
        .flags = (is_cli ? REQUEST_CLI : 0) | (is_debug ? REQUEST_DEBUG : 0),
        .seen_ns = event->event.request_ns,
        .start_ns = is_whole_run ? MIN(worker->run_ns, event->event.time_ns) : event->event.time_ns,
        .run_ns = is_cli ? worker->run_ns : 0,
        .process = &worker->facts,
        .request =
            {
                .id = fields_request_id(fields, trace_id),
                .method = fields[FIELD_METHOD],
                .vhost = fields[FIELD_HOST][0] ? fields[FIELD_HOST] : fields[FIELD_SERVER_NAME],
                .uri = fields[FIELD_URI],
                .script = fields[FIELD_SCRIPT],
            },
    };
    int r = is_whole_run ? 0 : worker_settle(worker, ledger);

    if (!is_whole_run && event->event.flags & EVENT_APPROXIMATE) {
        start.flags |= REQUEST_APPROXIMATE;
        start.start_ns = php_start_ns(ledger, event->php_time, worker->last_seen_ns, event->event.time_ns);
    }
    worker->is_starting = false;
    worker->n_requests++;

    if (r >= 0)
        r = execution_begin(&worker->execution, ledger, &start);
    return r < 0 ? r : worker_settle(worker, ledger);
}

int worker_end_request(struct worker *worker, struct ledger *ledger, const struct request_end_event *event) {
    struct execution *execution = &worker->execution;

    /* If it was found already replaced, it ended no later than the next began. */
    uint64_t end_ns = php_start_ns(ledger, event->next_php_time, worker->last_seen_ns, event->event.time_ns);

    worker->last_seen_ns = end_ns;
    execution->wait.since_ns = 0;
    execution->record.status = event->status <= 999 ? event->status : 0;
    execution->record.peak_memory_bytes = MIN(event->peak_memory_bytes, INT64_MAX);
    return execution_end(execution, ledger, end_ns, event->event.flags & EVENT_KILLED ? REQUEST_KILLED : 0);
}

int worker_tick(struct worker *worker, struct ledger *ledger, const struct event *event, uint32_t stack) {
    if (worker_is_serving(worker, event))
        return execution_tick(&worker->execution, ledger, stack, event->time_ns, event->flags);
    if (event->flags & EVENT_FAST) /* the one that found its request over */
        return 0;
    if (!worker->is_starting || event->flags != 0 ||
        (worker->n_early_ticks > 0 && stack != worker->early_stack))
        return add_idle_tick(worker, ledger, stack, event->flags);
    worker->early_stack = stack;
    worker->n_early_ticks++;
    return 0;
}
