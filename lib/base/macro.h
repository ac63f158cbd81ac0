/* SPDX-License-Identifier: MIT */
#pragma once

#include <sys/param.h> /* MIN, MAX */

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b))) /* as qsort() wants it */
#define PRINTF_FORMAT(format_index, first_index) __attribute__((format(printf, format_index, first_index)))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
