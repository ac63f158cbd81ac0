/* SPDX-License-Identifier: MIT */
#include "base/prometheus.h"

#include <fcntl.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

void prometheus_describe(struct buffer *out, const char *name, const char *help) {
    buffer_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                  has_suffix(name, "_total") ? "counter" : "gauge");
}

static void add_label(struct buffer *out, const char *key, const char *value) {
    buffer_printf(out, "%s=\"", key);
    for (; *value; value++) {
        if (*value == '\\' || *value == '"')
            buffer_add_string(out, "\\");
        buffer_add(out, value, 1);
    }
    buffer_add_string(out, "\"");
}

void prometheus_value(struct buffer *out, const char *name, const char *const *labels, uint64_t value) {
    buffer_add_string(out, name);
    for (size_t i = 0; labels && labels[i]; i += 2) {
        buffer_add_string(out, i == 0 ? "{" : ",");
        add_label(out, labels[i], labels[i + 1]);
        if (!labels[i + 2])
            buffer_add_string(out, "}");
    }
    if (strstr(name, "_seconds"))
        buffer_printf(out, " %" PRIu64 ".%09" PRIu64 "\n", value / NS_PER_SEC, value % NS_PER_SEC);
    else
        buffer_printf(out, " %" PRIu64 "\n", value);
}

void prometheus_metric(struct buffer *out, const char *name, const char *help, uint64_t value) {
    prometheus_describe(out, name, help);
    prometheus_value(out, name, NULL, value);
}

void prometheus_process_metrics(struct buffer *out) {
    CLEANUP(buffer_done) struct buffer statm = {0};
    AUTO_CLOSEDIR DIR *descriptors = opendir("/proc/self/fd");

    prometheus_metric(out, "process_cpu_seconds_total", "CPU time of this process",
                      clock_ns(CLOCK_PROCESS_CPUTIME_ID));

    if (file_read_all(AT_FDCWD, "/proc/self/statm", KIB, &statm) >= 0) {
        uint64_t n_pages = strtoull(statm.data + strcspn(statm.data, " "), NULL, 10);

        prometheus_metric(out, "process_resident_memory_bytes", "Resident memory of this process",
                          n_pages * (uint64_t)sysconf(_SC_PAGESIZE));
    }

    if (descriptors) {
        uint64_t n = 0;

        for (const struct dirent *entry; (entry = readdir(descriptors));)
            n += entry->d_name[0] != '.';
        prometheus_metric(out, "process_open_fds", "Open descriptors", n - 1); /* less the listing's own */
    }
}
