/* SPDX-License-Identifier: MIT */
#include "host/proc.h"

#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/file.h"

#define MAX_GENERATIONS 4096

int proc_open(pid_t pid) {
    char path[32];
    int fd;

    snprintf(path, sizeof(path), "/proc/%d", pid);
    fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    return fd;
}

int proc_read_stat(int proc_fd, enum proc_stat_field field, uint64_t *ret) {
    CLEANUP(buffer_done) struct buffer line = {0};
    const char *cursor;
    int r;

    r = file_read_all(proc_fd, "stat", 4 * KIB, &line);
    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;

    cursor = strrchr(line.data, ')'); /* the end of field 2, which may hold anything */
    for (unsigned i = 2; cursor && i < field; i++)
        cursor = strchr(cursor + 1, ' ');
    if (!cursor)
        return -EBADMSG;
    *ret = strtoull(cursor, NULL, 10);
    return 0;
}

bool proc_descends_from(pid_t pid, pid_t root) {
    for (int i = 0; i < MAX_GENERATIONS && pid > 0 && pid != root; i++) {
        AUTO_CLOSE int fd = proc_open(pid);
        uint64_t parent;

        if (fd < 0 || proc_read_stat(fd, PROC_STAT_PARENT, &parent) < 0)
            return false;
        pid = (pid_t)parent;
    }
    return pid == root;
}
