/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* Which processes are PHP. One that runs a known executable is adopted here, with no help from the agent, so
 * that it is covered however short its life. Of any other, the agent is asked once per image.
 *
 * Off the hot path, kernel pointers are followed with BPF_CORE_READ(). For each one that is followed
 * directly, the verifier searches all of the kernel's BTF by name, which would be most of our start-up time.
 */

#include "opcache.bpf.h"
#include "resume.bpf.h"

#define MAX_PID_NAMESPACE_LEVEL 32
#define FIRST_RETRY_NS 5000000ULL
#define MAX_RETRY_DOUBLINGS 10
#define WAIT_STATUS_SIGNAL 0x7f

MAP(BPF_MAP_TYPE_LRU_HASH, 512, 0, struct file_key, struct interpreter) executables SEC(".maps");
MAP(BPF_MAP_TYPE_LRU_HASH, 4096, 0, struct image_key, struct answer) answers SEC(".maps");

/* With -p: marks the process and its descendants, whatever they run. */
MAP(BPF_MAP_TYPE_TASK_STORAGE, 0, BPF_F_NO_PREALLOC, int, __u32) scope SEC(".maps");

/* PIDs that the operator's filters exclude. */
MAP(BPF_MAP_TYPE_HASH, 8192, BPF_F_NO_PREALLOC, __u32, __u32) muted SEC(".maps");

/* A subprogram cannot take a task, but it can take a task's address. */
static __always_inline __u64 address_of(struct task_struct *task) {
    return (__u64)BPF_CORE_READ(task, group_leader);
}

/* A process's ID as the agent sees it; 0 if it cannot. The kernel's own helper misses nested namespaces. */
SUBPROGRAM __u32 visible_pid(__u64 task_address) {
    struct pid *pid = BPF_CORE_READ((struct task_struct *)task_address, group_leader, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);

    for (__u32 level = 0; level <= deepest && level <= MAX_PID_NAMESPACE_LEVEL; level++) {
        struct upid *upid = (void *)((char *)pid->numbers + (__u64)level * bpf_core_type_size(struct upid));

        if (BPF_CORE_READ(upid, ns, ns.inum) == settings.pid_namespace)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}

static __always_inline struct process_state *state_of(struct task_struct *task) {
    return bpf_task_storage_get(&processes, task, NULL, 0);
}

static __always_inline bool is_in_scope(struct task_struct *leader) {
    return !settings.has_scope || bpf_task_storage_get(&scope, leader, NULL, 0);
}

static __always_inline __s64 ctime_sec_of(struct inode *inode) {
    if (bpf_core_field_exists(inode->i_ctime_sec))
        return BPF_CORE_READ(inode, i_ctime_sec);
    if (bpf_core_field_exists(((struct inode___6_6 *)inode)->__i_ctime))
        return BPF_CORE_READ((struct inode___6_6 *)inode, __i_ctime.tv_sec);
    return BPF_CORE_READ((struct inode___6_1 *)inode, i_ctime.tv_sec);
}

/* A program that compiles code as it runs would be a new image at every tick, so most looks go by whole MiB.
 * What servers and PHP do, forking and setting a time limit, is worth telling images apart exactly. */
enum grain {
    GRAIN_EXACT = PAGE_BYTES,
    GRAIN_COARSE = 1 << 20,
};

static __always_inline struct image_key image_key_of(struct mm_struct *mm, enum grain grain) {
    struct inode *inode = BPF_CORE_READ(mm, exe_file, f_inode);

    return (struct image_key){
        .file = {BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_size), ctime_sec_of(inode)},
        .code_bytes = BPF_CORE_READ(mm, exec_vm) * settings.page_bytes & ~((__u64)grain - 1),
    };
}

static __always_inline void ask_agent(struct task_struct *task, const struct image_key *image, __u16 flags) {
    struct question_event question = {
        {EVENT_QUESTION, flags, visible_pid(address_of(task)), bpf_ktime_get_ns(), 0}, *image};

    if (question.event.pid)
        publish(&question, sizeof(question), URGENT);
}

/* A process may be gone before the agent looks, so questions are repeated, ever more rarely. */
static __always_inline bool is_time_to_ask(const struct image_key *image) {
    struct answer *answer = bpf_map_lookup_elem(&answers, image);
    __u64 now_ns = bpf_ktime_get_ns();

    if (answer && now_ns < answer->ask_again_ns)
        return false;

    struct answer pending = {.n_denials = answer ? answer->n_denials : 0};

    pending.n_questions = answer ? answer->n_questions + 1 : 0;
    pending.ask_again_ns = now_ns + (FIRST_RETRY_NS << at_most(pending.n_questions, MAX_RETRY_DOUBLINGS));
    if (!answer)
        return bpf_map_update_elem(&answers, image, &pending, BPF_NOEXIST) == 0;
    *answer = pending;
    return true;
}

SUBPROGRAM int announce(__u64 task_address, struct process_state *process, __u32 flags) {
    if (!process)
        return 0;

    struct process_event out = {
        .event = event_of(EVENT_PROCESS, process, bpf_ktime_get_ns()),
        .run_ns = process->run_ns,
        .parent_pid = visible_pid((__u64)BPF_CORE_READ((struct task_struct *)task_address, real_parent)),
        .uid = (__u32)bpf_get_current_uid_gid(),
        .is_supported = process->php.is_supported,
        .has_posix_timers = process->php.has_posix_timers,
        .is_request_copy = process->is_request_copy,
    };

    out.event.flags = flags;
    __builtin_memcpy(out.version, process->php.version, sizeof(out.version));

    /* Of a new program, the agent wants to read /proc while it can. */
    process->is_announced = publish(&out, sizeof(out), flags == EVENT_FORKED ? CAN_WAIT : URGENT) == 0;
    return 0;
}

enum adoption {
    NOT_OURS,
    ADOPTED,
    NO_ROOM,
};

/* For a main thread that has no state. Reads nothing of the process's own memory. */
static __noinline enum adoption adopt(struct task_struct *task, __u16 flags, enum grain grain) {
    if (!settings.is_on || task->flags & (PF_KTHREAD | PF_EXITING) || !is_in_scope(task))
        return NOT_OURS;

    struct mm_struct *mm = BPF_CORE_READ(task, mm);
    __u64 start_code = BPF_CORE_READ(mm, start_code);

    if (!start_code) /* in the middle of an exec */
        return NOT_OURS;

    struct image_key image = image_key_of(mm, grain);
    const struct interpreter *known = bpf_map_lookup_elem(&executables, &image.file);

    if (!known) {
        if (is_time_to_ask(&image))
            ask_agent(task, &image, flags);
        return NOT_OURS;
    }

    __u32 pid = visible_pid(address_of(task));

    if (!pid)
        return NOT_OURS;

    struct process_state *process =
        bpf_task_storage_get(&processes, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
    __u64 bias = start_code - known->code_address;

    if (!process)
        return NO_ROOM;

    process->pid = pid;
    process->run_ns = bpf_ktime_get_ns();
    process->php = *known;
    php_symbols_relocate(&process->php.symbols, bias);
    process->php.code_address += bias;
    announce(address_of(task), process, flags);
    return ADOPTED;
}

/* May we read this process's memory now? Between its exec and our hearing of it, that is another program's.
 */
static __always_inline bool is_readable(struct task_struct *task, struct process_state *process) {
    if (task->mm->start_code != process->php.code_address || !settings.is_on || !process->php.is_supported ||
        (settings.has_muted && bpf_map_lookup_elem(&muted, &process->pid)))
        return false;
    if (!process->is_announced)
        announce(address_of(task), process, 0);
    return true;
}

static __always_inline void forget(struct task_struct *task, int wait_status) {
    struct process_state *process = state_of(task);

    if (!process)
        return;
    resume(task, process);

    /* This ends its request too. */
    struct request_end_event out =
        request_close(process, EVENT_EXIT, bpf_ktime_get_ns(), task->se.sum_exec_runtime);

    /* A server that leaves a request unfinished is as good as killed; for a job, failing is an outcome. */
    if (wait_status & WAIT_STATUS_SIGNAL ||
        (wait_status && process->server != SERVER_CLI && process->request.phase != PHASE_ENDING))
        out.event.flags |= EVENT_KILLED;
    if (process->is_announced)
        publish(&out, sizeof(out), request_end_priority(&process->request));
    bpf_task_storage_delete(&processes, task);
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task) {
    forget(task, 0);
    adopt(task, EVENT_EXECED, GRAIN_COARSE);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task) {
    forget(task, task->exit_code);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child) {
    if (child->pid != child->tgid || !is_in_scope(parent->group_leader))
        return 0;
    if (settings.has_scope)
        bpf_task_storage_get(&scope, child, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

    struct process_state *original = state_of(parent);

    /* A server that has loaded PHP as a library shows itself by forking its workers. */
    if (!original) {
        adopt(child, 0, GRAIN_EXACT);
        return 0;
    }

    struct process_state *copy =
        bpf_task_storage_get(&processes, child, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (!copy)
        return 0;

    /* The child has yet to map the pages that tell these. */
    if (is_readable(parent, original)) {
        __u64 leaf = engine_leaf(&original->php);

        engine_find_server(original);
        if (!original->opcache.size_bytes)
            find_opcache(parent, original, leaf);
        copy->forked_in = engine_function_of(leaf);
    }
    copy->server = original->server;
    copy->pid = visible_pid(address_of(child));
    copy->php = original->php;
    copy->opcache = original->opcache;
    copy->run_ns = original->run_ns;
    copy->is_request_copy = original->request.seen_ns || copy->forked_in;
    announce(address_of(child), copy, EVENT_FORKED);

    /* Apache loads its modules anew on a reload, perhaps at another address. */
    if (copy->php.is_library && !copy->is_request_copy) {
        struct image_key image = image_key_of(BPF_CORE_READ(child, mm), GRAIN_EXACT);

        ask_agent(child, &image, 0);
    }
    return 0;
}
