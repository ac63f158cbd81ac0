/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* What depends on the processor. */

#include "common.bpf.h"

#define SYS_WRITE 1
#define SYS_WRITEV 20
#define SYS_SENDTO 44
#define SYS_RECVFROM 45
#define SYS_TIMER_SETTIME 223

static __always_inline struct pt_regs *user_registers(struct task_struct *task) {
    return (struct pt_regs *)bpf_task_pt_regs(task);
}

/* The one that it is in; no call's number if it entered the kernel for another reason. */
static __always_inline __u64 system_call_of(struct task_struct *task) {
    return user_registers(task)->orig_ax;
}

static __always_inline __u64 third_argument_of(struct task_struct *task) {
    return user_registers(task)->dx;
}

/* What its thread-local variables are found by. */
static __always_inline __u64 thread_pointer_of(struct task_struct *task) {
    return task->thread.fsbase;
}

/* The VM keeps its frame in r14 and its opline in r15, and saves the opline only before it calls out. */
static __always_inline __u64 opline_in_registers(struct task_struct *task, __u64 leaf) {
    struct pt_regs *registers = user_registers(task);

    return registers->r14 == leaf ? registers->r15 : 0;
}
