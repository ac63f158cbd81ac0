/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
#pragma once

/* A bound on what walking may cost one process, however deep its stack and however often it is sampled.
 * Time spent walking is a debt that the passing of time pays off at a fixed share; a process that is too far
 * in debt is walked less often. Waits have an account that runs on the monotonic clock. That of ticks runs on
 * the process's CPU clock, so that the bound holds however many processes share a CPU. */

#include "common.bpf.h"

#define WALK_TIME_SHARE 25 /* a walk of 1 ms takes this many to pay off */
#define DEBT_STEP_NS 100000000ULL
#define MAX_WALK_NS 2000000ULL /* any more was the hypervisor's, not ours */

/* 0 for any process with a usual stack at a usual rate. */
static __always_inline __u64 debt_level(__u64 until_ns, __u64 now_ns) {
    return until_ns > now_ns ? (until_ns - now_ns) / DEBT_STEP_NS : 0;
}

static __always_inline void debt_add(__u64 *until_ns, __u64 now_ns, __u64 work_ns) {
    *until_ns = (*until_ns > now_ns ? *until_ns : now_ns) + at_most(work_ns, MAX_WALK_NS) * WALK_TIME_SHARE;
}
