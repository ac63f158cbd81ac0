/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* The end of a wait. The switch to its process should tell of it, but the kernel may not run our program for
 * that, or may withhold the process's state. So every program that finds PHP running looks for an open wait.
 */

#include "common.bpf.h"

/* `cpu_ns` is the process's CPU time. What it has used since the wait began is how late we are. */
SUBPROGRAM int wait_end(struct interpreter *php, __u64 cpu_ns) {
    if (!php)
        return 0;

    __u64 now_ns = bpf_ktime_get_ns(), woken_ns = php->woken_ns;
    __u64 late_ns = php->cpu_at_wait_ns ? cpu_ns - php->cpu_at_wait_ns : 0;
    __u64 end_ns = now_ns - at_most(late_ns, now_ns - (woken_ns ? woken_ns : php->waiting_since_ns));
    struct wait_end_event out = {event_of(EVENT_WAIT_END, php, end_ns), woken_ns ? woken_ns : end_ns};

    php->waiting_since_ns = 0;
    publish(&out, sizeof(out), ENDING);
    return 0;
}

/* For a main thread that is on a CPU. */
static __always_inline void resume(struct task_struct *task, struct interpreter *php) {
    if (php->waiting_since_ns)
        wait_end(php, task->se.sum_exec_runtime);
}
