/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* The threads of a thread-safe PHP. Each gets a copy of its process's image as a bystander, and becomes an
 * interpreter when it is found to have globals. */

#include "arch.bpf.h"
#include "process.bpf.h"
#include "zend/thread.h"

/* Go's threads switch all the time and never run PHP. Ticks and PHP's timer always look. */
#define EAGER_LOOKS 256
#define LATER_LOOKS_ONE_IN 64

MAP(BPF_MAP_TYPE_HASH, MAX_HANDOVERS, BPF_F_NO_PREALLOC, __u32, struct handover) handovers SEC(".maps");

/* The process that on_thread_survey() is about. */
__u32 surveyed_pid;

SUBPROGRAM int thread_init(struct interpreter *php, const struct interpreter *main) {
    if (!php || !main)
        return 0;
    __builtin_memset(php, 0, sizeof(*php));
    php->image = main->image;
    php->opcache = main->opcache;
    php->run_ns = main->run_ns;
    php->role = ROLE_BYSTANDER;
    return 0;
}

static __always_inline bool has_thread_states(const struct interpreter *main) {
    return main && main->image.tls.kind != TLS_NONE;
}

static __always_inline struct interpreter *thread_state_new(struct task_struct *task,
                                                            const struct interpreter *main) {
    struct interpreter *php = state_new(task);

    thread_init(php, main);
    return php;
}

/* For a running thread that has no state: adopts its process if that is PHP, and it too if that is
 * thread-safe.
 */
static __always_inline enum adoption adopt_thread(struct task_struct *task, enum grain grain) {
    struct task_struct *leader = task->group_leader;
    bool is_main = task->pid == task->tgid;
    struct interpreter *main = is_main ? NULL : state_of(leader);

    if (!main) {
        enum adoption adoption = adopt(leader, 0, grain);

        if (is_main || adoption != ADOPTED)
            return adoption;
        main = state_of(leader);
    }
    if (!has_thread_states(main) || task->flags & PF_EXITING)
        return NOT_OURS;
    return thread_state_new(task, main) ? ADOPTED : NO_ROOM;
}

/* A thread that a built-in starts is taken to work for that call, for as long as the call lasts. */
static __always_inline void thread_begin(struct task_struct *parent, struct task_struct *child) {
    struct interpreter *main = state_of(parent->group_leader);

    if (!main && adopt(parent->group_leader, 0, GRAIN_COARSE) == ADOPTED)
        main = state_of(parent->group_leader);
    if (!has_thread_states(main))
        return;

    struct interpreter *php = thread_state_new(child, main), *creator = state_of(parent);

    if (!php || !creator || !creator->request.seen_ns || !is_readable(parent, creator))
        return;

    /* A helper's own helpers work for the same call. */
    __u64 frame = creator->role == ROLE_BYSTANDER ? creator->made_in_frame : engine_leaf(creator);
    __u64 function = creator->role == ROLE_BYSTANDER ? creator->made_in_function : engine_function_of(frame);

    if (!engine_is_builtin(function))
        return;
    php->made_in_frame = frame;
    php->made_in_function = function;
    php->pid = creator->pid;
    php->globals = creator->globals;
    php->opcache = creator->opcache;
    php->request.seen_ns = creator->request.seen_ns;
    php->is_verified = true;
}

SUBPROGRAM int thread_promote(struct interpreter *php, __u32 context, __u64 thread_pointer) {
    if (!php)
        return false;
    if (context == CONTEXT_SWITCH && ++php->n_looks > EAGER_LOOKS) {
        if (php->n_looks < EAGER_LOOKS + LATER_LOOKS_ONE_IN)
            return false;
        php->n_looks = EAGER_LOOKS;
    }
    if (!thread_find_globals(php, head_of(context), thread_pointer))
        return false;
    if (!php->is_main_thread) {
        php->pid = visible_id(bpf_get_current_task());
        announce(bpf_get_current_task(), php, 0);
    }
    return true;
}

/* For the running thread, once it is readable. */
static __always_inline bool is_interpreter(struct task_struct *task, struct interpreter *php,
                                           enum context context) {
    return php->role == ROLE_INTERPRETER || thread_promote(php, context, thread_pointer_of(task));
}

SUBPROGRAM int thread_take_handover(struct interpreter *php, __u32 pid, __u64 n_switches, int is_asleep) {
    const struct handover *handover = bpf_map_lookup_elem(&handovers, &pid);

    if (!php || !handover)
        return false;
    if (php->role == ROLE_BYSTANDER && is_asleep && handover->n_switches == n_switches)
        *php = handover->php;

    /* The kernel may run us twice for one thread. */
    return php->run_ns == handover->php.run_ns;
}

/* The agent can reach neither the state nor the thread pointer of any but a main thread. This gives every
 * thread of one process its present image, takes what the agent has read of those that sleep, and reports. */
SEC("iter/task")
int on_thread_survey(struct bpf_iter__task *context) {
    struct task_struct *task = context->task;

    if (!task || task->flags & (PF_KTHREAD | PF_EXITING) || visible_pid(address_of(task)) != surveyed_pid)
        return 0;

    struct interpreter *main = state_of(task->group_leader), *php = state_of(task);

    if (!has_thread_states(main)) {
        if (task->pid != task->tgid)
            bpf_task_storage_delete(&interpreters, task);
        return 0;
    }
    if (!php || php->image.found_ns != main->image.found_ns)
        php = thread_state_new(task, main);
    if (!php)
        return 0;

    /* on_cpu has had more than one size. */
    bool is_asleep = task->__state != 0 && !BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
    struct thread_report report = {
        .thread_pointer = thread_pointer_of(task),
        .n_switches = task->nvcsw + task->nivcsw,
        .pid = visible_id(address_of(task)),
        .is_unread = is_asleep && php->role == ROLE_BYSTANDER,
    };

    report.is_accepted = thread_take_handover(php, report.pid, report.n_switches, is_asleep);
    bpf_seq_write(context->meta->seq, &report, sizeof(report));
    return 0;
}
