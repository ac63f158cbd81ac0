/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* PHP arms its time limit as a request starts and clears it at the end, so the timers' tracepoints have us
 * look at just the right moments. With no time limits, ticks and context switches find the same changes
 * later. */

#include "resume.bpf.h"
#include "threads.bpf.h"

#define ITIMERSPEC_VALUE_SECONDS 16

/* Brings php->request up to date, and returns the leaf frame. */
static __always_inline __u64 observe(struct interpreter *php, const struct sighting *sighting) {
    __u64 leaf = request_observe(php, sighting);

    if (!php->image.is_supported)
        announce(bpf_get_current_task(), php, EVENT_MISMATCH);
    return leaf;
}

SUBPROGRAM int observe_timer(struct interpreter *php, __u64 cpu_ns, int is_arming) {
    if (php)
        observe(php, &(struct sighting){bpf_ktime_get_ns(), cpu_ns, CONTEXT_TIMER, .is_arming = is_arming});
    return 0;
}

/* May the running thread, which is setting its time limit, be looked at? */
static __always_inline bool accepts_timer(struct task_struct *task, struct interpreter *php) {
    resume(task, php);
    if (is_readable(task, php) && is_interpreter(task, php, CONTEXT_TIMER))
        return true;
    request_lose_timer(&php->request);
    return false;
}

SEC("tp_btf/itimer_state")
int BPF_PROG(on_timer, int which, const struct itimerspec64 *value) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct interpreter *php;

    if (which != ITIMER_PROF)
        return 0;

    php = state_of(task);
    if (!php && adopt_thread(task, GRAIN_EXACT) == ADOPTED)
        php = state_of(task);
    if (php && accepts_timer(task, php))
        observe_timer(php, task->se.sum_exec_runtime, value->it_value.tv_sec != 0);
    return 0;
}

/* Thread-safe builds have a POSIX timer for each thread, and those have no tracepoint but that of every
 * high-resolution timer. The agent attaches these two once it has found such a PHP. */
static __always_inline struct interpreter *posix_timer_owner(struct task_struct *task,
                                                             struct hrtimer *timer) {
    struct interpreter *php;

    if (!task->bpf_storage || system_call_of(task) != SYS_TIMER_SETTIME ||
        BPF_CORE_READ(timer, base, clockid) != CLOCK_BOOTTIME)
        return NULL;
    php = state_of(task);
    return php && php->image.has_posix_timers && accepts_timer(task, php) ? php : NULL;
}

SEC("tp_btf/hrtimer_start")
int BPF_PROG(on_timer_start, struct hrtimer *timer) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct interpreter *php = posix_timer_owner(task, timer);

    if (php)
        observe_timer(php, task->se.sum_exec_runtime, true);
    return 0;
}

SEC("tp_btf/hrtimer_cancel")
int BPF_PROG(on_timer_cancel, struct hrtimer *timer) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct interpreter *php = posix_timer_owner(task, timer);

    /* A timer that is set anew is cancelled first. */
    if (php && read_u64(third_argument_of(task) + ITIMERSPEC_VALUE_SECONDS) == 0)
        observe_timer(php, task->se.sum_exec_runtime, false);
    return 0;
}
