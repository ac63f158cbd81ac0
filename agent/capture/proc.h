/* SPDX-License-Identifier: MIT */
#pragma once

/* What /proc says of a process. All of these fail if it is gone. */

#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "capture/reader.h"

struct proc_stat {
    char state;
    pid_t parent;
    uint64_t start_code; /* 0 for a kernel thread */
    struct task_facts task; /* but for the uid */
};

struct proc_status {
    uid_t uid;
    uint64_t code_bytes;
    uint64_t n_switches;
};

int proc_read_stat(pid_t pid, struct proc_stat *ret);
int proc_read_status(pid_t pid, struct proc_status *ret);
int proc_stat_executable(pid_t pid, struct stat *ret);

/* Every process's ID, in a new array. */
int proc_list(pid_t **ret, size_t *ret_n);
