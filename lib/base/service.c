/* SPDX-License-Identifier: MIT */
#include "base/service.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/parse.h"

void service_notify(const char *state) {
    const char *name = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    AUTO_CLOSE int fd = -EBADF;
    size_t size = name ? strlen(name) : 0;

    if (size == 0 || size >= sizeof(address.sun_path) || (name[0] != '/' && name[0] != '@'))
        return;
    memcpy(address.sun_path, name, size);
    if (name[0] == '@')
        address.sun_path[0] = '\0';

    fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0)
        (void)TEMP_FAILURE_RETRY(sendto(fd, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                                        offsetof(struct sockaddr_un, sun_path) + size));
}

void service_notify_reloading(void) {
    char state[64];

    snprintf(state, sizeof(state), "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, monotonic_ns() / NS_PER_US);
    service_notify(state);
}

uint64_t service_watchdog_interval_ns(void) {
    const char *limit = getenv("WATCHDOG_USEC"), *owner = getenv("WATCHDOG_PID");
    uint64_t limit_us, pid;

    if (!limit || parse_u64(limit, 1, INT64_MAX / NS_PER_US, &limit_us) < 0)
        return 0;
    if (owner && (parse_u64(owner, 1, INT32_MAX, &pid) < 0 || (pid_t)pid != getpid()))
        return 0;
    return limit_us * NS_PER_US / 2;
}
