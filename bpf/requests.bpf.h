/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* PHP arms its time limit as a request starts and clears it at the end, so the timer's tracepoint has us look
 * at just the right moments. With no time limits, ticks and context switches find the same changes later. */

#include "process.bpf.h"

/* Brings process->request up to date, and returns the leaf frame. */
static __always_inline __u64 observe(struct process_state *process, const struct sighting *sighting) {
    __u64 leaf = request_observe(process, sighting);

    if (!process->php.is_supported)
        announce(bpf_get_current_task(), process, EVENT_MISMATCH);
    return leaf;
}

SEC("tp_btf/itimer_state")
int BPF_PROG(on_timer, int which, const struct itimerspec64 *value) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct process_state *process;

    if (which != ITIMER_PROF || task->pid != task->tgid)
        return 0;

    process = state_of(task);
    if (!process && adopt(task, 0, GRAIN_EXACT) == ADOPTED)
        process = state_of(task);
    if (!process)
        return 0;

    resume(task, process);
    if (is_readable(task, process))
        observe(process, &(struct sighting){bpf_ktime_get_ns(), task->se.sum_exec_runtime, CONTEXT_TIMER,
                                            .is_arming = value->it_value.tv_sec != 0});
    else
        request_lose_timer(&process->request);
    return 0;
}
