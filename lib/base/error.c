/* SPDX-License-Identifier: MIT */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void error_format(struct error *error, const char *format, ...) {
    struct error formatted; /* an argument may be the message that this one replaces */
    va_list args;

    if (!error)
        return;

    va_start(args, format);
    vsnprintf(formatted.message, sizeof(formatted.message), format, args);
    va_end(args);
    *error = formatted;
}

const char *error_message(const struct error *error, int negative_errno) {
    return error && error->message[0] ? error->message : strerror(-negative_errno);
}
