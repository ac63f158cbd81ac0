/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Timer ticks: the usual rate for every PHP process, and a fast one for debug requests. */

#include "arch.bpf.h"
#include "debt.bpf.h"
#include "requests.bpf.h"

/* From a PID to the request of its that the agent has admitted as a debug request. */
MAP(BPF_MAP_TYPE_HASH, MAX_DEBUG_REQUESTS, 0, __u32, __u64) debugged SEC(".maps");

/* In debt, one tick stands for a run of them. It is drawn at random, as a fixed stride could keep step with a
 * loop in PHP. */
static __always_inline bool is_chosen(struct tick_run *run, __u64 level) {
    if (run->n_left == 0) {
        run->doublings = at_most(level, MAX_TICK_DOUBLINGS);
        run->n_left = 1 << run->doublings;
        run->chosen = level > 0 ? bpf_get_prandom_u32() & (run->n_left - 1) : 0;
    }
    return --run->n_left == run->chosen;
}

static __always_inline void sample(struct task_struct *task, struct process_state *process, __u16 flags) {
    struct walk *walk = bpf_map_lookup_elem(&walks, &(__u32){CONTEXT_TICK});
    __u64 now_ns = bpf_ktime_get_ns(), cpu_ns = task->se.sum_exec_runtime;
    struct tick_run *run = flags & EVENT_FAST ? &process->fast_ticks : &process->ticks;

    if (!is_chosen(run, debt_level(process->tick_debt_until_ns, cpu_ns))) {
        count(COUNTER_SAMPLES_TAKEN);
        count(COUNTER_LOST_THINNED);
        return;
    }

    __u64 leaf = observe(process, &(struct sighting){now_ns, cpu_ns, .context = CONTEXT_TICK});

    if (!walk || !process->php.is_supported)
        return;
    if (process->is_verified && !process->opcache.size_bytes)
        find_opcache(task, process, leaf);

    walk->out.event = event_of(EVENT_TICK, process, now_ns);
    walk->out.event.flags = flags | run->doublings << EVENT_DOUBLINGS_SHIFT;
    publish_sample(
        process, &walk->out,
        at_most(walk_stack(walk, process, leaf, opline_in_registers(task, leaf)), sizeof(walk->out)));
    debt_add(&process->tick_debt_until_ns, cpu_ns, bpf_ktime_get_ns() - now_ns);
}

/* A library's own thread, such as a resolver. Its time is the process's, but the PHP stack is not its own. */
static __always_inline void sample_other_thread(struct task_struct *task) {
    struct process_state *process = state_of(task->group_leader);

    if (process && process->is_announced && is_readable(task, process)) {
        struct event out = event_of(EVENT_TICK, process, bpf_ktime_get_ns());

        out.flags = EVENT_OTHER_THREAD;
        publish_sample(process, &out, sizeof(out));
    }
}

static __always_inline bool is_debugged(const struct process_state *process) {
    const __u64 *admitted_ns =
        process->request.is_debug ? bpf_map_lookup_elem(&debugged, &process->pid) : NULL;

    return admitted_ns && *admitted_ns == process->request.seen_ns;
}

/* PHP has run since the last tick, and little of ours is left in the CPU's caches. Asked for together, and
 * before they are needed, these misses overlap with the search for the process's state. */
static __always_inline void prefetch_for_sample(void) {
    const volatile __u64 *n_taken = bpf_map_lookup_elem(&counters, &(__u32){COUNTER_SAMPLES_TAKEN});
    const volatile struct walk *walk = bpf_map_lookup_elem(&walks, &(__u32){CONTEXT_TICK});

    (void)*(volatile __u8 *)&settings.is_on;
    if (!n_taken || !walk)
        return;
    (void)*n_taken;
    (void)walk->next;
    (void)walk->namer.shared_salt;
    (void)walk->out.event.type;
}

/* The cookie is the event's flags: EVENT_FAST for the debug timer, else 0. */
SEC("perf_event")
int on_tick(void *context) {
    struct task_struct *task = bpf_get_current_task_btf();

    if (task->bpf_storage)
        prefetch_for_sample();

    struct process_state *process = state_of(task);
    __u16 flags = bpf_get_attach_cookie(context);

    if (flags & EVENT_FAST && !(process && is_debugged(process)))
        return 0;
    if (task->pid != task->tgid) {
        sample_other_thread(task);
        return 0;
    }
    if (!process) {
        if (adopt(task, 0, GRAIN_COARSE) == NOT_OURS)
            return 0;
        process = state_of(task);
    }

    if (!process) { /* also when we interrupted a user of task storage, on kernels that lock it per CPU */
        count(COUNTER_SAMPLES_TAKEN);
        count(COUNTER_LOST_NO_STATE);
    } else if (is_readable(task, process)) {
        resume(task, process);
        sample(task, process, flags);
    }
    return 0;
}

/* A CPU's perf events die when it goes offline, and stay dead when it returns. */
SEC("tp_btf/cpuhp_exit")
int BPF_PROG(on_hotplug, unsigned int cpu) {
    struct cpu_event out = {.event.type = EVENT_CPU, .cpu = cpu};

    publish(&out, sizeof(out), URGENT);
    return 0;
}
