/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Where requests begin and end. Each time that one of our programs runs in a PHP process, it compares PHP's
 * state with what it saw last. PHP arms its time limit as a request starts and clears it at the end, so the
 * timer's tracepoint makes that comparison happen at just the right moments. With no time limits, ticks and
 * context switches find the same changes a little later. */

#include "process.bpf.h"

/* A shorter one is seldom killed, and its ticks are spared two reads. */
#define LONG_REQUEST_NS 100000000ULL

static __always_inline struct mm_struct *current_mm(void) {
    struct task_struct *task = (struct task_struct *)bpf_get_current_task();

    return BPF_CORE_READ(task, mm);
}

static __always_inline void request_end(struct process_state *process, __u64 now_ns, __u64 next_php_time) {
    struct request_end_event out = {
        .event = event_of(EVENT_REQUEST_END, process, now_ns),
        .next_php_time = next_php_time,
        .peak_memory_bytes = process->request.peak_memory_bytes,
        .status = process->request.status,
    };

    publish(&out, sizeof(out), process->request.is_debug ? URGENT : CAN_WAIT);
    process->request = (struct request_state){0};
}

/* If the ring is full, the process stays outside any request and the next event tries again. */
static __always_inline void request_begin(struct process_state *process, struct head *head,
                                          const struct glance *glance, enum phase phase, __u64 now_ns) {
    struct event stamp = {
        .type = EVENT_REQUEST_BEGIN,
        .flags = phase == PHASE_STARTING ? 0 : EVENT_APPROXIMATE,
        .pid = process->pid,
        .time_ns = now_ns,
        .request_ns = now_ns,
    };
    struct mm_struct *mm = process->is_title_sent ? NULL : current_mm();
    __u64 size = head_finish(head, process, &stamp, glance, bpf_get_current_uid_gid(),
                             mm ? BPF_CORE_READ(mm, arg_start) : 0);

    if (publish(&head->out, size, head->values[FIELD_DEBUG] ? URGENT : CAN_WAIT) == 0) {
        process->request = head_request_state(head, phase);
        process->is_title_sent = true;
    }
}

/* Until the end, 200 is only PHP's default. */
SUBPROGRAM int request_read_outcome(struct process_state *process, __u32 phase) {
    if (!process)
        return 0;

    struct request_state *request = &process->request;
    __u32 status = process->server == SERVER_CLI ? 0 : engine_status(&process->php);
    __u64 peak_bytes = phase == PHASE_IDLE ? 0 : engine_peak_memory_bytes(process);

    if (status != 200 || phase != PHASE_RUNNING)
        request->status = status;
    if (peak_bytes > request->peak_memory_bytes)
        request->peak_memory_bytes = peak_bytes;
    return 0;
}

static __always_inline bool passes_verification(struct process_state *process, enum phase phase) {
    if (process->is_verified)
        return true;
    if (phase == PHASE_IDLE || !engine_find_server(process) || engine_verify(process))
        return process->is_verified;

    /* While a request ends, what we check is being torn down. */
    if (phase != PHASE_ENDING && ++process->n_mismatches == MAX_MISMATCHES) {
        process->php.is_supported = false;
        announce(bpf_get_current_task(), process, EVENT_MISMATCH);
    }
    return false;
}

enum sameness {
    SAME,
    DIFFERENT,
    COMPARE_HEADS,
};

/* Is PHP, which is inside a request, still in the one that we know? */
static __always_inline enum sameness compare_request(const struct request_state *request,
                                                     const struct glance *glance, enum phase phase,
                                                     enum context context) {
    if (!request->seen_ns || phase < request->phase)
        return DIFFERENT;
    if (request->php_time)
        return request->php_time == glance->php_time ? SAME : DIFFERENT;
    if (request->time_limit == LIMIT_IN_FORCE)
        return SAME;

    /* The limit for reading input gives way to the limit for the script. */
    if (context == CONTEXT_TIMER && request->phase == PHASE_STARTING && phase == PHASE_RUNNING)
        return SAME;
    return COMPARE_HEADS;
}

SUBPROGRAM int request_reconcile(struct process_state *process, const struct glance *glance, __u32 context,
                                 int is_blocking, __u64 now_ns) {
    if (!process || !glance)
        return 0;

    struct request_state *request = &process->request;
    enum phase phase = engine_phase(&process->php, glance);

    if (!passes_verification(process, phase))
        return 0;

    /* A CLI run is one request, up to its exit. */
    bool is_running_cli = process->server == SERVER_CLI && request->seen_ns;

    if (phase == PHASE_IDLE) {
        process->is_request_copy = false;
        if (request->seen_ns && !is_running_cli) {
            if (!request->has_outcome)
                request_read_outcome(process, phase);
            request_end(process, now_ns, 0);
        }
        return 0;
    }

    /* A server's child that was forked in mid-request is on its way to an exec. */
    if (process->is_request_copy && process->server != SERVER_CLI)
        return 0;

    enum sameness sameness = is_running_cli ? SAME : compare_request(request, glance, phase, context);

    if (sameness != SAME) {
        struct head *head = bpf_map_lookup_elem(&heads, &(__u32){context});

        if (!head)
            return 0;
        if (process->server == SERVER_CLI || process->server == SERVER_CGI) {
            struct mm_struct *mm = current_mm();

            head->environment_start = BPF_CORE_READ(mm, env_start);
            head->environment_end = BPF_CORE_READ(mm, env_end);
        }

        /* FastCGI drops its parameters a moment before the request is over. */
        bool has_head = head_read(head, process) == 0;

        if (sameness == DIFFERENT || (has_head && head->fingerprint != request->fingerprint)) {
            if (request->seen_ns)
                request_end(process, now_ns, glance->php_time);

            /* With the last of the PHP code done, a head that has changed may be the old one, caught while it
             * is cleared. A tick or a preemption can come then, but clearing never blocks. */
            if (has_head &&
                (sameness == DIFFERENT || phase != PHASE_ENDING || is_blocking || engine_leaf(&process->php)))
                request_begin(process, head, glance, phase, now_ns);
        }
    }
    if (!request->seen_ns)
        return 0;

    request->phase = phase;
    request->php_time = glance->php_time;
    /* A shutdown function may set the limit too; the timer that counts comes with no PHP code running. */
    if (phase == PHASE_ENDING && !request->has_outcome) {
        request_read_outcome(process, phase);
        request->has_outcome = context == CONTEXT_TIMER && !engine_leaf(&process->php);
    }
    return 0;
}

/* With PHP code running. A request that has a limit has armed it, and we looked at it then, so this is the
 * one that we know and its progress can be taken over as it is. */
static __always_inline void follow_by_time_limit(struct process_state *process, const struct glance *glance) {
    struct request_state *request = &process->request;

    if (request->time_limit != LIMIT_ARMED || !glance->is_started || !engine_has_time_limit(&process->php))
        return;
    request->time_limit = LIMIT_IN_FORCE;
    if (request->phase == PHASE_STARTING) {
        request->phase = PHASE_RUNNING;
        request->php_time = glance->php_time;
    }
}

/* Brings process->request up to date. Returns the leaf frame, except to the timer, which has no use for it.
 */
static __always_inline __u64 observe(struct process_state *process, enum context context, bool is_blocking,
                                     __u64 now_ns) {
    const struct request_state *request = &process->request;
    struct glance glance = {0};
    bool is_trusted = context == CONTEXT_SWITCH && request->time_limit == LIMIT_IN_FORCE && request->php_time;
    __u64 leaf = 0;

    /* Waits can come by the thousand, so they take the timer's word. Ticks always look. */
    if (is_trusted && (leaf = engine_leaf(&process->php)))
        return leaf;
    if (engine_glance(&process->php, &glance) < 0)
        return 0;

    if (context == CONTEXT_TICK || (context == CONTEXT_SWITCH && glance.is_started && !is_trusted))
        leaf = engine_leaf(&process->php);
    if (leaf)
        follow_by_time_limit(process, &glance);

    /* The usual case is that PHP code is running, and PHP's own start time is the one that we know. */
    if (!leaf || !glance.php_time || glance.php_time != request->php_time)
        request_reconcile(process, &glance, context, is_blocking, now_ns);

    /* This may be our last look at it, if nothing will tell us when it ends or if it is killed. */
    if (context == CONTEXT_TICK && leaf && request->seen_ns &&
        (request->time_limit != LIMIT_IN_FORCE || now_ns - request->seen_ns > LONG_REQUEST_NS))
        request_read_outcome(process, PHASE_RUNNING);
    return leaf;
}

SEC("tp_btf/itimer_state")
int BPF_PROG(on_timer, int which, const struct itimerspec64 *value) {
    struct task_struct *task = bpf_get_current_task_btf();
    bool is_arming = value->it_value.tv_sec != 0;
    struct process_state *process;

    if (which != ITIMER_PROF || task->pid != task->tgid)
        return 0;

    process = state_of(task);
    if (!process && adopt(task, 0) == ADOPTED)
        process = state_of(task);
    if (!process)
        return 0;

    struct request_state *request = &process->request;

    resume(task, process);
    request->held_opcache = 0;
    if (!is_readable(task, process)) {
        request->time_limit = LIMIT_NONE;
        return 0;
    }

    /* If what PHP clears is a limit that it armed, this look need not compare heads. */
    if (!is_arming && request->time_limit == LIMIT_ARMED && engine_has_time_limit(&process->php))
        request->time_limit = LIMIT_IN_FORCE;
    observe(process, CONTEXT_TIMER, false, bpf_ktime_get_ns());
    request->time_limit = is_arming && request->seen_ns ? LIMIT_ARMED : LIMIT_NONE;
    return 0;
}
