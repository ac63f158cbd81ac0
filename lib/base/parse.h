/* SPDX-License-Identifier: MIT */
#pragma once

/* Strict parsers: the whole string is the value. They return 0, -EINVAL or -ERANGE. */

#include <stdint.h>

int parse_u64(const char *string, uint64_t min, uint64_t max, uint64_t *ret);

/* A decimal number such as "10" or "0.25" of units that are each `unit_ns` long, a power of ten. */
int parse_duration_ns(const char *string, uint64_t unit_ns, uint64_t *ret_ns);
