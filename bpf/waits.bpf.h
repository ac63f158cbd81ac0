/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Time off the CPU, inside a request. Only the outgoing task's memory can be read, so the stack is taken as
 * the wait begins. These programs run for every task on the host, and leave at once unless it is PHP. */

#include "arch.bpf.h"
#include "debt.bpf.h"
#include "requests.bpf.h"

/* Of a process in debt, every wait is timed, but only one in so many is walked. */
#define THINNING 16

/* Most tasks have no BPF storage at all, and that is quicker to see than to ask. */
static __always_inline struct interpreter *quick_state_of(struct task_struct *task) {
    return task->bpf_storage ? state_of(task) : NULL;
}

/* Servers hand a response over with these. A query's answer is awaited in poll(). */
static __always_inline bool may_be_answering(struct task_struct *task) {
    __u64 call = system_call_of(task);

    return call == SYS_WRITE || call == SYS_WRITEV || call == SYS_SENDTO || call == SYS_RECVFROM;
}

SUBPROGRAM int wait_begin(struct interpreter *php, const struct sighting *sighting) {
    if (!php || !sighting)
        return 0;

    struct walk *walk = bpf_map_lookup_elem(&walks, &(__u32){CONTEXT_SWITCH});
    __u64 leaf = observe(php, sighting), size = sizeof(struct event), now_ns = sighting->now_ns;
    bool is_preempted = !sighting->is_blocking;

    if (!walk || !settings.walk_waits || !php->request.is_announced)
        return 0;

    walk->out.event = event_of(EVENT_WAIT_BEGIN, php, now_ns);
    walk->out.event.flags = is_preempted ? EVENT_PREEMPTED : 0;
    if (debt_level(php->wait_debt_until_ns, now_ns) == 0) {
        size = walk_stack(walk, php, leaf, 0);
        debt_add(&php->wait_debt_until_ns, now_ns, bpf_ktime_get_ns() - now_ns);
    } else if (!leaf || bpf_get_prandom_u32() % THINNING == 0) {
        size = walk_stack(walk, php, leaf, 0);
    } else {
        walk->out.event.flags |= EVENT_THINNED;
    }

    php->woken_ns = is_preempted ? now_ns : 0;
    php->waiting_since_ns =
        publish_sample(php, &walk->out, at_most(size, sizeof(walk->out))) == 0 ? now_ns : 0;
    return 0;
}

SEC("tp_btf/sched_switch")
int BPF_PROG(on_switch, bool preempt, struct task_struct *previous, struct task_struct *next,
             unsigned int previous_state) {
    struct interpreter *leaving = quick_state_of(previous), *arriving = quick_state_of(next);

    if (arriving)
        resume(next, arriving);
    if (!leaving)
        return 0;
    resume(previous, leaving);
    if (is_readable(previous, leaving) && is_interpreter(previous, leaving, CONTEXT_SWITCH)) {
        struct sighting sighting = {bpf_ktime_get_ns(), previous->se.sum_exec_runtime, CONTEXT_SWITCH,
                                    .is_blocking = !preempt && previous_state != 0,
                                    .may_be_answering = may_be_answering(previous)};

        leaving->cpu_at_wait_ns = sighting.cpu_ns;
        wait_begin(leaving, &sighting);
    }
    return 0;
}

SEC("tp_btf/sched_wakeup")
int BPF_PROG(on_wakeup, struct task_struct *task) {
    struct interpreter *php = quick_state_of(task);

    if (php && php->waiting_since_ns && !php->woken_ns)
        php->woken_ns = bpf_ktime_get_ns();
    return 0;
}
