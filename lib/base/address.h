/* SPDX-License-Identifier: MIT */
#pragma once

#include <netdb.h>
#include <stdint.h>

struct address {
    char host[NI_MAXHOST];
    uint16_t port;
};

/* "HOST:PORT" or "[IPV6]:PORT". Returns 0 or -EINVAL. */
int address_split(const char *text, struct address *ret);
