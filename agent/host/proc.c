/* SPDX-License-Identifier: MIT */
#include "host/proc.h"

#include <fcntl.h>
#include <string.h>

#include "base/array.h"
#include "base/cleanup.h"
#include "base/file.h"
#include "base/parse.h"

#define MAX_GENERATIONS 4096
#define MAX_FILE_BYTES MIB /* status lists every group */

int proc_open(pid_t pid) {
    char path[32];
    int fd;

    snprintf(path, sizeof(path), "/proc/%d", pid);
    fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    return fd;
}

static int read_text(int proc_fd, const char *name, struct buffer *out) {
    int r = file_read_all(proc_fd, name, MAX_FILE_BYTES, out);

    return r == -ENOENT ? -ESRCH : r;
}

int proc_read_stat(int proc_fd, struct proc_stat *ret) {
    /* As proc(5) numbers them. */
    enum {
        STATE = 3,
        PARENT = 4,
        START_CODE = 26,
        ARG_START = 48,
        ARG_END = 49
    };
    CLEANUP(buffer_done) struct buffer line = {0};
    uint64_t values[ARG_END + 1] = {0};
    char *name_end, *cursor;
    int r = read_text(proc_fd, "stat", &line);

    if (r < 0)
        return r;

    name_end = strrchr(line.data, ')'); /* the name may hold anything */
    if (!name_end || strlen(name_end) < sizeof(") S"))
        return -EBADMSG;
    cursor = name_end + strlen(") S");
    for (size_t i = STATE + 1; i < ARRAY_SIZE(values); i++)
        values[i] = strtoull(cursor, &cursor, 10);

    *ret = (struct proc_stat){name_end[2], (pid_t)values[PARENT], values[START_CODE], values[ARG_START],
                              values[ARG_END]};
    return 0;
}

static uint64_t number_after(const char *text, const char *label) {
    const char *found = strstr(text, label);

    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

int proc_read_status(int proc_fd, struct proc_status *ret) {
    CLEANUP(buffer_done) struct buffer text = {0};
    int r = read_text(proc_fd, "status", &text);

    if (r < 0)
        return r;
    *ret = (struct proc_status){
        .uid = (uid_t)number_after(text.data, "\nUid:"),
        .n_switches = number_after(text.data, "\nvoluntary_ctxt_switches:") +
                      number_after(text.data, "\nnonvoluntary_ctxt_switches:"),
    };
    return 0;
}

int proc_parent(pid_t pid) {
    AUTO_CLOSE int fd = proc_open(pid);
    struct proc_stat stat;
    int r = fd < 0 ? fd : proc_read_stat(fd, &stat);

    return r < 0 ? r : stat.parent;
}

bool proc_descends_from(pid_t pid, pid_t root) {
    for (int i = 0; i < MAX_GENERATIONS && pid > 0 && pid != root; i++)
        pid = proc_parent(pid);
    return pid == root;
}

int proc_list(pid_t **ret, size_t *ret_n) {
    AUTO_CLOSEDIR DIR *proc = opendir("/proc");
    AUTO_FREE pid_t *pids = NULL;
    size_t n = 0, capacity = 0;

    if (!proc)
        return -errno;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        uint64_t pid;

        if (parse_u64(entry->d_name, 1, INT32_MAX, &pid) < 0)
            continue;
        if (ARRAY_RESERVE(pids, capacity, n + 1) < 0)
            return -ENOMEM;
        pids[n++] = (pid_t)pid;
    }
    *ret = TAKE_PTR(pids);
    *ret_n = n;
    return 0;
}
