/* SPDX-License-Identifier: MIT */
#pragma once

/* Library code does not log. Where an errno says too little, it leaves a sentence here for its caller to
 * show: the cause, and the fix if there is one. */

#include "base/macro.h"

struct error {
    char message[512];
};

/* `error` may be NULL. */
void error_format(struct error *error, const char *format, ...) PRINTF_FORMAT(2, 3);

/* Fills `error` and evaluates to `negative_errno`. */
#define error_set(error, negative_errno, ...) \
    __extension__({                           \
        int result_ = (negative_errno);       \
        error_format(error, __VA_ARGS__);     \
        result_;                              \
    })

/* The sentence if one was left, else the errno's. `error` must have started zeroed. */
const char *error_message(const struct error *error, int negative_errno);
