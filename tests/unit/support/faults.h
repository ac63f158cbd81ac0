/* SPDX-License-Identifier: MIT */
#pragma once

/* Fails the first operation of a kind, then the second, and so on, until a run meets no fault. LeakSanitizer
 * then shows whether the error paths cleaned up.
 *
 *     static int encode(void *window) {
 *         CLEANUP(buffer_done) struct buffer out = {0};
 *
 *         return envelope_encode(window, NULL, &out);
 *     }
 *     ...
 *     assert_faults_are_reported(FAULT_ALLOCATION, encode, window);
 *
 * Unit tests are linked with --wrap (mk/build.mk), so this sees the calls in our own code, on any thread, and
 * jansson's allocations. It does not see inside other libraries. */

#include <stdbool.h>

enum fault_kind {
    FAULT_ALLOCATION, /* malloc, calloc, realloc, reallocarray, strdup and strndup fail with ENOMEM */
    FAULT_WRITE,      /* write and fsync fail with ENOSPC; the write before is a short one */
};

/* Runs `operation` with each fault, once as a passing one and once as a lasting one. With no fault it must
 * return >= 0, and with one, the fault's negative errno. There must be something to fail. */
void assert_faults_are_reported(enum fault_kind kind, int (*operation)(void *), void *context);

/* The same for code that may carry on past a fault: a run that meets one may return anything. */
void assert_faults_are_survived(enum fault_kind kind, int (*operation)(void *), void *context);

/* For an operation to set up or check its state unharmed: nothing fails or counts until it resumes. */
void faults_pause(void);
void faults_resume(void);

/* True once this run has met its fault. */
bool fault_was_met(void);
