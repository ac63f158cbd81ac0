/* SPDX-License-Identifier: MIT */
#include "base/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "base/cleanup.h"
#include "base/macro.h"
#include "base/parse.h"
#include "base/text.h"

int address_split(const char *text, struct address *ret) {
    const char *colon = strrchr(text, ':');
    bool is_bracketed = colon && text[0] == '[' && colon[-1] == ']';
    uint64_t port;
    size_t size;

    if (!colon || parse_u64(colon + 1, 0, UINT16_MAX, &port) < 0)
        return -EINVAL;
    text += is_bracketed;
    size = (size_t)(colon - text) - is_bracketed;
    if (size == 0 || size >= sizeof(ret->host) || strcspn(text, is_bracketed ? "[]/@ " : "[]/@ :") < size)
        return -EINVAL;

    snprintf(ret->host, sizeof(ret->host), "%.*s", (int)size, text);
    ret->port = (uint16_t)port;
    return 0;
}

bool host_is_literal_or_local(const char *host) {
    char name[256];
    struct in_addr address;

    snprintf(name, sizeof(name), "%.*s", (int)MIN(strcspn(host, ":"), sizeof(name) - 1), host);
    return *host == '[' || inet_pton(AF_INET, name, &address) == 1 || strcasecmp(name, "localhost") == 0 ||
           has_suffix(name, ".localhost");
}

int listen_address_parse(const char *value, void *field, struct error *error) {
    union listen_address address = {0};
    struct address parts = {0};
    bool is_valid = address_split(value, &parts) >= 0;

    if (strchr(parts.host, ':')) {
        address.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(parts.port)};
        is_valid = is_valid && inet_pton(AF_INET6, parts.host, &address.v6.sin6_addr) == 1;
    } else {
        address.v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(parts.port)};
        is_valid = is_valid && inet_pton(AF_INET, streq(parts.host, "localhost") ? "127.0.0.1" : parts.host,
                                         &address.v4.sin_addr) == 1;
    }
    if (!is_valid)
        return error_set(error, -EINVAL,
                         "expected an IP address and a port, such as 127.0.0.1:8740 or [::]:8740");

    *(union listen_address *)field = address;
    return 0;
}

const char *listen_address_format(const union listen_address *address, char out[ADDRESS_TEXT_BYTES]) {
    char host[INET6_ADDRSTRLEN];

    if (address->any.sa_family == AF_INET6)
        snprintf(out, ADDRESS_TEXT_BYTES, "[%s]:%u",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
                 ntohs(address->v6.sin6_port));
    else
        snprintf(out, ADDRESS_TEXT_BYTES, "%s:%u",
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)), ntohs(address->v4.sin_port));
    return out;
}

bool listen_address_is_loopback(const union listen_address *address) {
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

int listen_on(union listen_address *address, int backlog) {
    AUTO_CLOSE int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t size = sizeof(*address);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address->any, size) < 0 || listen(fd, backlog) < 0 ||
        getsockname(fd, &address->any, &size) < 0)
        return -errno;
    return TAKE_FD(fd);
}
