/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* The kernel's types, cut down to the fields that we use. libbpf finds their real offsets at load time. */

#include <linux/types.h>
#include <stdbool.h>

#define PF_EXITING 0x00000004
#define PF_KTHREAD 0x00200000
#define VM_SHARED 0x00000008
#define ITIMER_PROF 2
#define CLOCK_BOOTTIME 7

/* On arm64 an allocator may keep a tag in a pointer's top byte, and BPF's reads refuse such an address. */
#ifdef __TARGET_ARCH_arm64
#define untagged_addr(address) ((const void *)((__u64)(address) << 8 >> 8))
#else
#define untagged_addr(address) ((const void *)(address))
#endif

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#ifdef __TARGET_ARCH_arm64
struct pt_regs {
    __u64 regs[31];
    __s32 syscallno;
};

struct thread_struct {
    struct {
        unsigned long tp_value;
    } uw;
};
#else
struct pt_regs {
    unsigned long r15;
    unsigned long r14;
    unsigned long r13;
    unsigned long r12;
    unsigned long dx;
    unsigned long orig_ax;
};

struct thread_struct {
    unsigned long fsbase;
};
#endif

struct timespec64 {
    __s64 tv_sec;
};

struct itimerspec64 {
    struct timespec64 it_value;
};

struct hrtimer_clock_base {
    int clockid;
};

struct hrtimer {
    struct hrtimer_clock_base *base;
};

struct inode {
    unsigned long i_ino;
    __s64 i_size;
    __u32 i_generation;
    __s64 i_ctime_sec; /* since 6.11 */
};

struct inode___6_6 {
    struct timespec64 __i_ctime; /* NOLINT(bugprone-reserved-identifier) */
};

struct inode___6_1 {
    struct timespec64 i_ctime;
};

struct file {
    struct inode *f_inode;
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_end;
    unsigned long vm_flags;
    struct file *vm_file;
};

struct mm_struct {
    unsigned long exec_vm;
    unsigned long start_code;
    unsigned long arg_start;
    unsigned long arg_end;
    struct file *exe_file;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct sched_entity {
    __u64 sum_exec_runtime;
};

struct task_struct {
    unsigned int __state; /* NOLINT(bugprone-reserved-identifier) */
    unsigned int flags;
    int on_cpu;
    struct sched_entity se;
    int pid;
    int tgid;
    int exit_code;
    unsigned long nvcsw;
    unsigned long nivcsw;
    __u64 start_time;
    struct mm_struct *mm;
    struct pid *thread_pid;
    struct task_struct *group_leader;
    struct task_struct *real_parent;
    struct bpf_local_storage *bpf_storage;
    struct thread_struct thread;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop
