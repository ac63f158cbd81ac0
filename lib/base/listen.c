/* SPDX-License-Identifier: MIT */
#include "base/listen.h"

#include "base/cleanup.h"

int listen_on(union listen_address *address, int backlog) {
    AUTO_CLOSE int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t size = sizeof(*address);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address->any, size) < 0 || listen(fd, backlog) < 0 ||
        getsockname(fd, &address->any, &size) < 0)
        return -errno;
    return TAKE_FD(fd);
}
