/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* What depends on the processor.
 *
 *   system_call_of(task)     the one that it is in; no call's number if it entered the kernel otherwise
 *   thread_pointer_of(task)  what its thread-local variables are found by
 *   VM_FRAME, VM_OPLINE      the registers that GCC's VM and the JIT reserve
 *   TAIL_CALL_FRAME, TAIL_CALL_OPLINE  those of Clang's VM: the first two arguments under preserve_none
 */

#include "common.bpf.h"

static __always_inline struct pt_regs *user_registers(struct task_struct *task) {
    return (struct pt_regs *)bpf_task_pt_regs(task);
}

#if defined(__TARGET_ARCH_x86)

#define SYS_WRITE 1
#define SYS_WRITEV 20
#define SYS_SENDTO 44
#define SYS_RECVFROM 45
#define SYS_FUTEX 202
#define SYS_TIMER_SETTIME 223

#define THIRD_ARGUMENT dx
#define VM_FRAME r14
#define VM_OPLINE r15
#define TAIL_CALL_FRAME r12
#define TAIL_CALL_OPLINE r13

static __always_inline __u64 system_call_of(struct task_struct *task) {
    return user_registers(task)->orig_ax;
}

static __always_inline __u64 thread_pointer_of(struct task_struct *task) {
    return task->thread.fsbase;
}

#elif defined(__TARGET_ARCH_arm64)

#define SYS_WRITE 64
#define SYS_WRITEV 66
#define SYS_SENDTO 206
#define SYS_RECVFROM 207
#define SYS_FUTEX 98
#define SYS_TIMER_SETTIME 110

#define THIRD_ARGUMENT regs[2]
#define VM_FRAME regs[27]
#define VM_OPLINE regs[28]
#define TAIL_CALL_FRAME regs[20]
#define TAIL_CALL_OPLINE regs[21]

static __always_inline __u64 system_call_of(struct task_struct *task) {
    return (__u32)user_registers(task)->syscallno;
}

/* A program sets the register without telling the kernel, which notes it at a context switch. So a main
 * thread's is out of date until it has left the CPU once. Other threads get theirs from clone(). */
static __always_inline __u64 thread_pointer_of(struct task_struct *task) {
    return task->thread.uw.tp_value;
}

#else
#error "Flashlamp runs on x86-64 and arm64"
#endif

static __always_inline __u64 third_argument_of(struct task_struct *task) {
    return user_registers(task)->THIRD_ARGUMENT;
}

/* The VM keeps its frame and its opline in registers, and saves the opline only before it calls out. */
static __always_inline __u64 opline_in_registers(struct task_struct *task, __u64 leaf) {
    struct pt_regs *registers = user_registers(task);
    __u64 opline = registers->VM_OPLINE, tail_call_opline = registers->TAIL_CALL_OPLINE;

    /* Or the compiler would choose between the two addresses, and the verifier wants a constant one. */
    FORGET(opline);
    FORGET(tail_call_opline);
    if (registers->VM_FRAME == leaf)
        return opline;
    return registers->TAIL_CALL_FRAME == leaf ? tail_call_opline : 0;
}
