/* SPDX-License-Identifier: MIT */
#include "faults.h"

#include <errno.h>
#include <jansson.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "unit.h"

static const int errno_of[] = {[FAULT_ALLOCATION] = ENOMEM, [FAULT_WRITE] = ENOSPC};

static struct {
    enum fault_kind kind;
    bool is_lasting;
    size_t fail_at; /* from 1; 0 outside a run */
    atomic_size_t n_calls;
    atomic_bool is_active;
} plan;

void faults_pause(void) {
    plan.is_active = false;
}

void faults_resume(void) {
    plan.is_active = plan.fail_at > 0;
}

bool fault_was_met(void) {
    return plan.fail_at > 0 && plan.n_calls >= plan.fail_at;
}

static bool fails(enum fault_kind kind) {
    size_t call;

    if (!plan.is_active || plan.kind != kind)
        return false;
    call = ++plan.n_calls;
    if (call < plan.fail_at || (call > plan.fail_at && !plan.is_lasting))
        return false;
    errno = errno_of[kind];
    return true;
}

#define WRAP(kind, type, failure, name, parameters, arguments)  \
    type __real_##name parameters;                              \
    type __wrap_##name parameters;                              \
    type __wrap_##name parameters {                             \
        return fails(kind) ? failure : __real_##name arguments; \
    }

/* clang-format off */
WRAP(FAULT_ALLOCATION, void *, NULL, malloc, (size_t size), (size))
WRAP(FAULT_ALLOCATION, void *, NULL, calloc, (size_t n, size_t size), (n, size))
WRAP(FAULT_ALLOCATION, void *, NULL, realloc, (void *old, size_t size), (old, size))
WRAP(FAULT_ALLOCATION, void *, NULL, reallocarray, (void *old, size_t n, size_t size), (old, n, size))
WRAP(FAULT_ALLOCATION, char *, NULL, strdup, (const char *string), (string))
WRAP(FAULT_ALLOCATION, char *, NULL, strndup, (const char *string, size_t size), (string, size))
WRAP(FAULT_WRITE, int, -1, fsync, (int fd), (fd))
/* clang-format on */

/* A disk that fills up takes a part of one write and refuses the next. */
static size_t accepted(size_t size) {
    return plan.is_active && plan.kind == FAULT_WRITE && plan.n_calls + 1 == plan.fail_at ? (size + 1) / 2
                                                                                          : size;
}

/* clang-format off */
WRAP(FAULT_WRITE, ssize_t, -1, write, (int fd, const void *data, size_t size), (fd, data, accepted(size)))
/* clang-format on */

static void run_with_each_fault(enum fault_kind kind, int (*operation)(void *), void *context,
                                bool must_report) {
    json_set_alloc_funcs(__wrap_malloc, free);
    plan.kind = kind;

    for (size_t run = 0;; run++) {
        size_t fail_at = run / 2 + 1;
        bool was_met;
        int r;

        plan.is_lasting = run % 2;
        plan.fail_at = fail_at;
        plan.n_calls = 0;
        faults_resume();
        r = operation(context);
        faults_pause();
        was_met = fault_was_met();
        plan.fail_at = 0;

        if (!was_met && r < 0)
            fail_msg("it failed with no fault: %s", strerror(-r));
        if (!was_met && run == 0)
            fail_msg("it made no call that could fail");
        if (!was_met)
            return;
        if (must_report && r != -errno_of[kind])
            fail_msg("with a %s fault at call %zu, it returned %d", plan.is_lasting ? "lasting" : "passing",
                     fail_at, r);
    }
}

void assert_faults_are_reported(enum fault_kind kind, int (*operation)(void *), void *context) {
    run_with_each_fault(kind, operation, context, true);
}

void assert_faults_are_survived(enum fault_kind kind, int (*operation)(void *), void *context) {
    run_with_each_fault(kind, operation, context, false);
}
