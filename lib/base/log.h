/* SPDX-License-Identifier: MIT */
#pragma once

/* Messages for the operator, on standard error. Control characters in them are escaped. */

#include <stdbool.h>
#include <stdint.h>

#include "base/macro.h"

enum log_level {
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
};

void log_set_level(enum log_level level);

/* Returns `result`, so that one expression logs a failure and passes it on. */
int log_message(enum log_level level, int result, const char *format, ...) PRINTF_FORMAT(3, 4);

#define log_error(negative_errno, ...) log_message(LOG_LEVEL_ERROR, negative_errno, __VA_ARGS__)
#define log_warning(...) ((void)log_message(LOG_LEVEL_WARNING, 0, __VA_ARGS__))
#define log_info(...) ((void)log_message(LOG_LEVEL_INFO, 0, __VA_ARGS__))
#define log_debug(...) ((void)log_message(LOG_LEVEL_DEBUG, 0, __VA_ARGS__))

/* For a message that would otherwise repeat: true at most once in ten minutes. `*next_ns` starts as 0. */
bool log_is_due(uint64_t *next_ns);
