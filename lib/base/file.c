/* SPDX-License-Identifier: MIT */
#include "base/file.h"

#include <fcntl.h>

#include "base/cleanup.h"

int fd_read_all(int fd, size_t max_bytes, struct buffer *out) {
    for (size_t total = 0; total <= max_bytes;) {
        size_t chunk = MIN(MAX(total, 4 * KIB), MIB);
        char *room = buffer_reserve(out, chunk);
        ssize_t n;

        if (!room)
            return out->error;
        n = TEMP_FAILURE_RETRY(read(fd, room, chunk));
        buffer_commit(out, n > 0 ? (size_t)n : 0);
        if (n <= 0)
            return n < 0 ? -errno : 0;
        total += (size_t)n;
    }
    return -EFBIG;
}

int file_read_all(int dir_fd, const char *path, size_t max_bytes, struct buffer *out) {
    AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

    return fd < 0 ? -errno : fd_read_all(fd, max_bytes, out);
}

int fd_write_all(int fd, const void *data, size_t size) {
    for (const char *cursor = data; size > 0;) {
        ssize_t n = TEMP_FAILURE_RETRY(write(fd, cursor, size));

        if (n < 0)
            return -errno;
        cursor += n;
        size -= (size_t)n;
    }
    return 0;
}
