/* SPDX-License-Identifier: MIT */
#include "capture/proc.h"

#include <fcntl.h>

#include "base/array.h"
#include "base/file.h"
#include "base/parse.h"
#include "base/text.h"

#define MAX_FILE_BYTES MIB /* status lists every group */

/* Positions in /proc/PID/stat, as proc(5) numbers them. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_START_CODE = 26,
    STAT_ARG_START = 48,
    STAT_ENV_START = 50,
    STAT_ENV_END = 51,
};

static int read_text(pid_t pid, const char *name, struct buffer *out) {
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    return file_read_all(AT_FDCWD, path, MAX_FILE_BYTES, out);
}

int proc_read_stat(pid_t pid, struct proc_stat *ret) {
    CLEANUP(buffer_done) struct buffer text = {0};
    uint64_t values[STAT_ENV_END + 1] = {0};
    char *name_end, *cursor;
    int r = read_text(pid, "stat", &text);

    if (r < 0)
        return r;

    /* The name before it may hold anything. */
    name_end = strrchr(text.data, ')');
    if (!name_end || strlen(name_end) < sizeof(") S"))
        return -EIO;
    cursor = name_end + strlen(") S");
    for (size_t i = STAT_STATE + 1; i < ARRAY_SIZE(values); i++)
        values[i] = strtoull(cursor, &cursor, 10);

    *ret = (struct proc_stat){
        .state = name_end[2],
        .parent = (pid_t)values[STAT_PARENT],
        .start_code = values[STAT_START_CODE],
        .task = {values[STAT_ARG_START], values[STAT_ENV_START], values[STAT_ENV_END]},
    };
    return 0;
}

static uint64_t number_after(const char *text, const char *label) {
    const char *found = strstr(text, label);

    return found ? strtoull(found + strlen(label), NULL, 10) : 0;
}

int proc_read_status(pid_t pid, struct proc_status *ret) {
    CLEANUP(buffer_done) struct buffer text = {0};
    int r = read_text(pid, "status", &text);

    if (r < 0)
        return r;
    *ret = (struct proc_status){
        .uid = (uid_t)number_after(text.data, "\nUid:"),
        .code_bytes = (number_after(text.data, "\nVmExe:") + number_after(text.data, "\nVmLib:")) * KIB,
        .n_switches = number_after(text.data, "\nvoluntary_ctxt_switches:") +
                      number_after(text.data, "\nnonvoluntary_ctxt_switches:"),
    };
    return 0;
}

int proc_stat_executable(pid_t pid, struct stat *ret) {
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/exe", pid);
    return stat(path, ret) < 0 ? -errno : 0;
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
