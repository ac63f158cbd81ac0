/* SPDX-License-Identifier: MIT */
#pragma once

#include <netdb.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define ADDRESS_TEXT_BYTES (INET6_ADDRSTRLEN + sizeof("[]:65535"))

struct address {
    char host[NI_MAXHOST];
    uint16_t port;
};

/* "HOST:PORT" or "[IPV6]:PORT". Returns 0 or -EINVAL. */
int address_split(const char *text, struct address *ret);

/* Of a Host header. Any other name may be that of a web page which has pointed it at 127.0.0.1. */
bool host_is_literal_or_local(const char *host);

union listen_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Fills a `union listen_address`, as the parser of a flag or key. No name is looked up. */
int listen_address_parse(const char *value, void *field, struct error *error);

/* Returns `out`. */
const char *listen_address_format(const union listen_address *address, char out[ADDRESS_TEXT_BYTES]);
bool listen_address_is_loopback(const union listen_address *address);

/* Returns a non-blocking TCP socket that listens on `address`, which becomes the one that was bound. A socket
 * that libmicrohttpd opens would tell neither why it failed nor which port it got. */
int listen_on(union listen_address *address, int backlog);
