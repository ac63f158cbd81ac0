/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Time off the CPU, inside a request. Only the outgoing task's memory can be read, so the stack is taken as
 * the wait begins. These programs run for every task on the host, and leave at once unless it is PHP. */

#include "debt.bpf.h"
#include "requests.bpf.h"

/* Of a process in debt, every wait is timed, but only one in so many is walked. */
#define THINNING 16

/* Most tasks have no BPF storage at all, and that is quicker to see than to ask. */
static __always_inline struct process_state *quick_state_of(struct task_struct *task) {
    return task->bpf_storage ? state_of(task) : NULL;
}

SUBPROGRAM int wait_begin(struct process_state *process, int is_preempted, __u64 now_ns) {
    if (!process)
        return 0;

    struct walk *walk = bpf_map_lookup_elem(&walks, &(__u32){CONTEXT_SWITCH});
    __u64 leaf = observe(process, CONTEXT_SWITCH, !is_preempted, now_ns), size = sizeof(struct event);

    if (!walk || !settings.walk_waits || !process->request.seen_ns)
        return 0;

    walk->out.event = event_of(EVENT_WAIT_BEGIN, process, now_ns);
    walk->out.event.flags = is_preempted ? EVENT_PREEMPTED : 0;
    if (debt_level(process->wait_debt_until_ns, now_ns) == 0) {
        size = walk_stack(walk, process, leaf, 0);
        debt_add(&process->wait_debt_until_ns, now_ns, bpf_ktime_get_ns() - now_ns);
    } else if (!leaf || bpf_get_prandom_u32() % THINNING == 0) {
        size = walk_stack(walk, process, leaf, 0);
    } else {
        walk->out.event.flags |= EVENT_THINNED;
    }

    process->woken_ns = is_preempted ? now_ns : 0;
    process->waiting_since_ns =
        publish_sample(&walk->out, at_most(size, sizeof(walk->out))) == 0 ? now_ns : 0;
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *previous, struct task_struct *next,
             unsigned int previous_state) {
    struct process_state *leaving = quick_state_of(previous), *arriving = quick_state_of(next);
    bool is_preempted = preempt || previous_state == 0;

    if (arriving)
        resume(next, arriving);
    if (!leaving)
        return 0;
    resume(previous, leaving);

    /* A job's child counts once it works or blocks. Until then it may only be on its way to an exec. */
    if ((!leaving->is_request_copy || leaving->request.seen_ns || !is_preempted) &&
        is_readable(previous, leaving)) {
        leaving->cpu_at_wait_ns = previous->se.sum_exec_runtime;
        wait_begin(leaving, is_preempted, bpf_ktime_get_ns());
    }
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task) {
    struct process_state *process = quick_state_of(task);

    if (process && process->waiting_since_ns && !process->woken_ns)
        process->woken_ns = bpf_ktime_get_ns();
    return 0;
}
