/* SPDX-License-Identifier: MIT */
#include "capture/execution.h"

#include <string.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/hex.h"

#define MAX_TIMELINE_BYTES MIB
#define MAX_DEBUG_TIMELINE_BYTES (6 * MIB)
#define MAX_IN_FLIGHT_BYTES (6 * MIB) /* of all but debug requests together */

/* A wait that was not walked is taken to be like the last that was, if it is this short. */
#define MAX_GUESSED_WAIT_NS (2 * NS_PER_MS)

#define KEEP_REASONS (REQUEST_SLOW | REQUEST_FAILED | REQUEST_KILLED)

static void make_key(uint8_t ret[static EXECUTION_KEY_BYTES], const struct ledger *ledger, uint64_t pid,
                     uint64_t time_ns) {
    const uint64_t parts[] = {ledger->machine_digest, pid, time_ns};
    XXH128_hash_t digest = XXH3_128bits(parts, sizeof(parts));

    _Static_assert(sizeof(digest) == EXECUTION_KEY_BYTES, "the key is the digest");
    memcpy(ret, &digest, sizeof(digest));
}

int execution_begin(struct execution *execution, struct ledger *ledger, const struct execution_start *start) {
    const struct capture_options *options = &ledger->options;
    struct request_record record = {.flags = start->flags, .pid = start->pid};
    struct request_facts request = start->request;
    char made_up_id[HEX_BYTES(EXECUTION_KEY_BYTES)];
    int labels, path;

    make_key(record.execution, ledger, start->pid, start->seen_ns);
    if (!request.id) {
        uint8_t run[EXECUTION_KEY_BYTES];

        make_key(run, ledger, 0, start->run_ns);
        request.id = hex_encode(made_up_id, start->run_ns ? run : record.execution, EXECUTION_KEY_BYTES);
    }

    labels = labeller_labels(options->labeller, start->process, &request, ledger->window->profile);
    path = labels < 0 ? labels : labeller_path(options->labeller, &request, ledger->window->profile);
    if (path < 0)
        return path;
    record.labels = (uint32_t)labels;
    record.path = (uint32_t)path;
    record.start_unix_ns = start->start_ns + ledger->unix_offset_ns;

    *execution = (struct execution){
        .seen_ns = start->seen_ns,
        .start_ns = start->start_ns,
        .record = record,
        .last_stack = NO_STACK,
        .last_walked_wait = NO_STACK,
        .wants_timeline =
            options->keep_timelines && (!(start->flags & REQUEST_CLI) || options->keep_slow_cli),
        .timeline = execution->timeline,
    };
    ledger->n_debug_in_flight += (start->flags & REQUEST_DEBUG) != 0;
    ledger->counters[COUNTER_REQUESTS]++;
    ledger->counters[COUNTER_REQUESTS_APPROXIMATE] += (start->flags & REQUEST_APPROXIMATE) != 0;
    return 0;
}

/* What its timeline takes from the room that requests share. */
static size_t shared_bytes(const struct execution *execution) {
    return execution->record.flags & REQUEST_DEBUG ? 0 : execution->timeline.bytes;
}

static void forget_timeline(struct execution *execution, struct ledger *ledger) {
    ledger->in_flight_bytes -= shared_bytes(execution);
    timeline_clear(&execution->timeline);
    execution->wants_timeline = false;
}

static int add_span(struct execution *execution, struct ledger *ledger, uint32_t stack, uint64_t from_ns,
                    struct weight weight) {
    struct span span = {from_ns > execution->start_ns ? from_ns - execution->start_ns : 0, stack, weight};
    size_t max_bytes = MAX_DEBUG_TIMELINE_BYTES;
    int r;

    if (!execution->wants_timeline)
        return 0;
    if (!(execution->record.flags & REQUEST_DEBUG))
        max_bytes = ledger->in_flight_bytes < MAX_IN_FLIGHT_BYTES ? MAX_TIMELINE_BYTES : 0;

    ledger->in_flight_bytes -= shared_bytes(execution);
    r = timeline_add(&execution->timeline, ledger->window->profile, span, max_bytes);
    ledger->in_flight_bytes += shared_bytes(execution);
    return r;
}

static int claim_slot(struct execution *execution, struct ledger *ledger) {
    int index;

    if (execution->slot)
        return 0;
    index = window_add_request(ledger->window);
    if (index < 0)
        return index;
    ledger->window->requests[index] = execution->record;
    execution->slot = (uint32_t)index + 1;
    return 0;
}

static int add_sample(struct execution *execution, struct ledger *ledger, uint32_t stack,
                      struct weight weight) {
    int r = claim_slot(execution, ledger);

    return r < 0 ? r
                 : profile_add(ledger->window->profile,
                               &(struct sample){stack, execution->record.labels, execution->slot, weight});
}

/* Once the fast timer runs, a timeline takes its ticks alone. A short delay before it is better left empty
 * than filled by one slow tick. */
static bool timeline_takes_slow_tick(const struct execution *execution, uint64_t time_ns,
                                     uint64_t period_ns) {
    uint64_t fast_ns = execution->fast_since_ns;

    return !fast_ns || (time_ns < fast_ns && fast_ns - execution->start_ns >= period_ns);
}

int execution_tick(struct execution *execution, struct ledger *ledger, uint32_t stack, uint64_t time_ns,
                   unsigned flags) {
    struct weight weight = ledger_tick_weight(ledger, flags);
    uint64_t period_ns = weight.cpu_ns;
    bool is_in_timeline = flags & EVENT_FAST ? execution->fast_since_ns != 0
                                             : timeline_takes_slow_tick(execution, time_ns, period_ns);

    /* Fast ticks stay out of the aggregates, which they would skew. */
    if (!(flags & EVENT_FAST)) {
        int r = add_sample(execution, ledger, stack, weight);

        if (r < 0 || flags & EVENT_OTHER_THREAD)
            return r;
        execution->ticked_ns += period_ns;
    }

    execution->wait.since_ns = 0; /* if there is a wait, its end was lost */
    execution->last_stack = stack;
    return is_in_timeline ? add_span(execution, ledger, stack, time_ns - MIN(time_ns, period_ns), weight) : 0;
}

void execution_wait_begin(struct execution *execution, uint32_t stack, uint64_t time_ns, unsigned flags) {
    execution->wait = (struct wait){
        .since_ns = time_ns,
        .began_ns = time_ns,
        .stack = stack,
        .is_preempted = flags & EVENT_PREEMPTED,
        .is_thinned = flags & EVENT_THINNED,
    };
    execution->last_stack = stack;
    if (!execution->wait.is_thinned && !execution->wait.is_preempted)
        execution->last_walked_wait = stack;
}

static int flush_waits(struct execution *execution, struct ledger *ledger, struct wait_sum *sum) {
    struct weight weight = TAKE_VALUE(sum->weight, (struct weight){0});

    return weight.wall_ns > 0 ? add_sample(execution, ledger, sum->stack, weight) : 0;
}

static int charge_wait(struct execution *execution, struct ledger *ledger, enum mark kind,
                       uint64_t until_ns) {
    struct wait *wait = &execution->wait;
    struct weight weight = {.wall_ns = until_ns - wait->since_ns, .n_waits = !wait->is_counted};
    struct wait_sum *sum = kind == MARK_BLOCKED ? &execution->blocked : &execution->runnable;
    uint64_t from_ns = wait->since_ns;
    int stack, r;

    if (!from_ns || until_ns <= from_ns)
        return 0;
    wait->since_ns = until_ns;
    wait->is_counted = true;
    execution->record.n_waits += weight.n_waits;
    *(kind == MARK_BLOCKED ? &execution->record.blocked_ns : &execution->record.runnable_ns) +=
        weight.wall_ns;

    stack = ledger_stack_with_leaf(ledger, wait->stack, kind);
    if (stack < 0)
        return stack;
    r = (uint32_t)stack == sum->stack ? 0 : flush_waits(execution, ledger, sum);
    sum->stack = (uint32_t)stack;
    weight_add(&sum->weight, &weight);
    return r < 0 ? r : add_span(execution, ledger, (uint32_t)stack, from_ns, weight);
}

int execution_wait_end(struct execution *execution, struct ledger *ledger, uint64_t woken_ns,
                       uint64_t end_ns) {
    struct wait *wait = &execution->wait;
    int r = 0;

    if (wait->is_thinned && !wait->is_preempted && execution->last_walked_wait != NO_STACK &&
        woken_ns - wait->began_ns <= MAX_GUESSED_WAIT_NS)
        wait->stack = execution->last_walked_wait;

    if (!wait->is_preempted)
        r = charge_wait(execution, ledger, MARK_BLOCKED, MIN(woken_ns, end_ns));
    if (r >= 0)
        r = charge_wait(execution, ledger, MARK_RUNNABLE, end_ns);
    wait->since_ns = 0;
    return r;
}

/* The first reason to keep a timeline also decides whether there is room for it. */
static void judge(struct execution *execution, struct ledger *ledger, uint32_t reasons, uint64_t now_ns) {
    const struct capture_options *options = &ledger->options;
    struct request_record *record = &execution->record;
    const char *endpoint;

    if (record->flags & REQUEST_CLI && !options->keep_slow_cli)
        return;
    if (options->slow_threshold_ns > 0 && record->duration_ns >= options->slow_threshold_ns)
        reasons |= REQUEST_SLOW;
    if (record->status >= 500 && record->status <= 599)
        reasons |= REQUEST_FAILED;

    if (reasons && execution->wants_timeline && !(record->flags & (KEEP_REASONS | REQUEST_DEBUG))) {
        endpoint = profile_label_value(ledger->window->profile, record->labels, LABEL_ENDPOINT);
        if (!admission_keep(&ledger->admission, options->max_kept_per_minute, endpoint ? endpoint : "",
                            now_ns)) {
            record->flags |= REQUEST_CAPPED;
            ledger->counters[COUNTER_REQUESTS_CAPPED]++;
            forget_timeline(execution, ledger);
        }
    }
    record->flags |= reasons;
}

static int write_record(struct execution *execution, struct ledger *ledger, uint64_t now_ns, uint32_t flags) {
    struct request_record *record = &execution->record;
    uint64_t watched_since_ns = MAX(execution->start_ns, ledger->began_ns), waited_ns;
    int r =
        charge_wait(execution, ledger, execution->wait.is_preempted ? MARK_RUNNABLE : MARK_BLOCKED, now_ns);

    if (r >= 0)
        r = flush_waits(execution, ledger, &execution->blocked);
    if (r >= 0)
        r = flush_waits(execution, ledger, &execution->runnable);
    if (r >= 0)
        r = claim_slot(execution, ledger);
    if (r < 0)
        return r;

    /* The kernel drops some ticks, but every wait is timed. */
    now_ns = MAX(now_ns, watched_since_ns);
    waited_ns = MIN(record->blocked_ns + record->runnable_ns, now_ns - watched_since_ns);
    record->cpu_ns = ledger->options.waits ? now_ns - watched_since_ns - waited_ns : execution->ticked_ns;
    record->duration_ns = now_ns - execution->start_ns;

    record->flags |= flags & ~KEEP_REASONS;
    judge(execution, ledger, flags & KEEP_REASONS, now_ns);
    ledger->window->requests[execution->slot - 1] = *record;
    return 0;
}

int execution_cut(struct execution *execution, struct ledger *ledger, uint64_t now_ns) {
    int r = write_record(execution, ledger, now_ns, 0);

    execution->record.fragment++;
    execution->slot = 0;
    return r;
}

static int move_id(struct profile_copier *copier, int (*copy)(struct profile_copier *, uint32_t),
                   uint32_t *id) {
    int r = *id == NO_STACK ? 0 : copy(copier, *id);

    if (r >= 0 && *id != NO_STACK)
        *id = (uint32_t)r;
    return r;
}

int execution_move(struct execution *execution, struct profile_copier *copier) {
    if (!execution->wait.since_ns)
        execution->wait.stack = NO_STACK;

    if (move_id(copier, profile_copy_labels, &execution->record.labels) < 0 ||
        move_id(copier, profile_copy_string, &execution->record.path) < 0 ||
        move_id(copier, profile_copy_stack, &execution->last_stack) < 0 ||
        move_id(copier, profile_copy_stack, &execution->last_walked_wait) < 0 ||
        move_id(copier, profile_copy_stack, &execution->wait.stack) < 0)
        return -ENOMEM;
    return timeline_move(&execution->timeline, copier);
}

int execution_end(struct execution *execution, struct ledger *ledger, uint64_t end_ns, uint32_t flags) {
    int r = write_record(execution, ledger, end_ns, flags | REQUEST_FINAL);

    if (r >= 0 && execution->wants_timeline && execution->record.flags & (KEEP_REASONS | REQUEST_DEBUG)) {
        ledger->in_flight_bytes -= shared_bytes(execution);
        ledger->kept_bytes += execution->timeline.capacity * sizeof(struct span);
        ledger->counters[COUNTER_REQUESTS_KEPT]++;
        ledger->has_debug_result |= (execution->record.flags & REQUEST_DEBUG) != 0;
        timeline_give(&execution->timeline, &ledger->window->requests[execution->slot - 1]);
    }
    execution_drop(execution, ledger);
    return r;
}

void execution_drop(struct execution *execution, struct ledger *ledger) {
    ledger->n_debug_in_flight -= (execution->record.flags & REQUEST_DEBUG) != 0;
    forget_timeline(execution, ledger);
    *execution = (struct execution){.timeline = execution->timeline};
}
