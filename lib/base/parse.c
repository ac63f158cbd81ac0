/* SPDX-License-Identifier: MIT */
#include "base/parse.h"

#include <errno.h>
#include <stdbool.h>

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static int take_digits(const char **cursor, uint64_t *ret) {
    uint64_t value = 0;

    if (!is_digit(**cursor))
        return -EINVAL;
    for (; is_digit(**cursor); ++*cursor)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, **cursor - '0', &value))
            return -ERANGE;
    *ret = value;
    return 0;
}

int parse_u64(const char *string, uint64_t min, uint64_t max, uint64_t *ret) {
    uint64_t value;
    int r = take_digits(&string, &value);

    if (r < 0)
        return r;
    if (*string)
        return -EINVAL;
    if (value < min || value > max)
        return -ERANGE;
    *ret = value;
    return 0;
}

int parse_duration_ns(const char *string, uint64_t unit_ns, uint64_t *ret_ns) {
    uint64_t total_ns = 0;
    int r;

    if (string[0] != '.') {
        r = take_digits(&string, &total_ns);
        if (r < 0)
            return r;
    }
    if (__builtin_mul_overflow(total_ns, unit_ns, &total_ns) || total_ns > INT64_MAX)
        return -ERANGE;

    if (string[0] == '.' && is_digit(string[1]))
        for (string++; is_digit(*string); string++) {
            unit_ns /= 10;
            total_ns += unit_ns * (uint64_t)(*string - '0');
        }
    if (*string)
        return -EINVAL;
    *ret_ns = total_ns;
    return 0;
}
