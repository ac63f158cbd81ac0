/* SPDX-License-Identifier: MIT */
#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

static enum log_level max_level = LOG_LEVEL_INFO;

void log_set_level(enum log_level level) {
    max_level = level;
}

int log_message(enum log_level level, int result, const char *format, ...) {
    static const char *const prefixes[LOG_LEVEL_DEBUG + 1] = {"error: ", "warning: ", "", "debug: "};
    char message[2048], escaped[sizeof(message)];
    va_list args;

    if (level > max_level)
        return result;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);

    fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, prefixes[level],
            text_ensure(escaped, sizeof(escaped), message));
    return result;
}
