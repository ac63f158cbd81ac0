/* SPDX-License-Identifier: MIT */
#pragma once

/* Small facts from /proc/PID. These return -ESRCH if the process is gone. */

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Fields of /proc/PID/stat, as proc(5) numbers them. */
enum proc_stat_field {
    PROC_STAT_PARENT = 4,
    PROC_STAT_START_CODE = 26,
};

/* Returns a descriptor of the folder. It keeps to this process even if the ID is reused. */
int proc_open(pid_t pid);

int proc_read_stat(int proc_fd, enum proc_stat_field field, uint64_t *ret);

/* True for `root` itself too. */
bool proc_descends_from(pid_t pid, pid_t root);
