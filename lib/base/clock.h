/* SPDX-License-Identifier: MIT */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)

static inline uint64_t clock_ns(clockid_t clock) {
    struct timespec now = {0};

    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * NS_PER_SEC + (uint64_t)now.tv_nsec;
}

static inline uint64_t monotonic_ns(void) {
    return clock_ns(CLOCK_MONOTONIC);
}

static inline uint64_t unix_ns(void) {
    return clock_ns(CLOCK_REALTIME);
}

/* A timeout for poll() that does not end before the monotonic deadline. */
static inline int timeout_until_ms(uint64_t deadline_ns) {
    uint64_t now_ns = monotonic_ns();
    uint64_t left_ms = deadline_ns > now_ns ? (deadline_ns - now_ns - 1) / NS_PER_MS + 1 : 0;

    return left_ms > INT32_MAX ? INT32_MAX : (int)left_ms;
}
