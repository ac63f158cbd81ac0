/* SPDX-License-Identifier: MIT */
#include "base/address.h"

#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "base/parse.h"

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
