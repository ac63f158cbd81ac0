/* SPDX-License-Identifier: MIT */
#pragma once

/* Weights as people read them. */

#include "profile/profile.h"

#define AMOUNT_WIDTH 9

struct amount {
    char text[24];
};

/* "1.23 s", with three significant digits. */
struct amount amount_of_time(uint64_t time_ns);

/* The same, or a plain number if the profile has only counts. */
struct amount amount_of(const struct profile *profile, uint64_t time_ns);

static inline double percent_of(uint64_t part, uint64_t whole) {
    return whole > 0 ? 100.0 * (double)part / (double)whole : 0;
}
