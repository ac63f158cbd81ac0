/* SPDX-License-Identifier: MIT */
#pragma once

/* Small facts from /proc/PID. These return -ESRCH if the process is gone. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct proc_stat {
    char state;
    pid_t parent;
    uint64_t start_code; /* 0 for a kernel thread */
    uint64_t arg_start;
    uint64_t arg_end;
};

struct proc_status {
    uid_t uid;
    uint64_t n_switches;
};

/* Returns a descriptor of the folder. It keeps to this process even if the ID is reused. */
int proc_open(pid_t pid);

int proc_read_stat(int proc_fd, struct proc_stat *ret);
int proc_read_status(int proc_fd, struct proc_status *ret);

/* The parent's ID; 0 if it is outside our namespace. */
int proc_parent(pid_t pid);

/* True for `root` itself too. */
bool proc_descends_from(pid_t pid, pid_t root);

/* Every process's ID, in a new array. */
int proc_list(pid_t **ret, size_t *ret_n);
