/* SPDX-License-Identifier: MIT */
#include "base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define REPEAT_INTERVAL_NS (600 * NS_PER_SEC)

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

bool log_is_due(uint64_t *next_ns) {
    uint64_t now_ns = monotonic_ns();

    if (now_ns < *next_ns)
        return false;
    *next_ns = now_ns + REPEAT_INTERVAL_NS;
    return true;
}
