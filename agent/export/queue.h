/* SPDX-License-Identifier: MIT */
#pragma once

/* The windows that wait for one destination, in its spool folder, or in memory if it has none or cannot write
 * there. Past a bound, windows shed detail, oldest first; only when none has any left do the oldest go.
 * Nothing here locks. */

#include "export/destination.h"

#define QUEUE_MAX_WINDOWS 32768

enum drop_reason {
    DROP_FULL,
    DROP_EXPIRED,
    DROP_REFUSED,
    DROP_DAMAGED,
    DROP_NO_MEMORY,
    N_DROP_REASONS,
};

/* n_queued = n_delivered + each n_dropped + n_waiting. */
struct queue_stats {
    uint64_t n_queued; /* those found in the spool included */
    uint64_t n_delivered;
    uint64_t n_dropped[N_DROP_REASONS];
    uint64_t n_waiting;

    uint64_t delivered_bytes;
    uint64_t n_shed; /* times that a window lost a level of detail */
    uint64_t n_failed_attempts;
    uint64_t n_spool_errors;
    uint64_t memory_bytes;
    uint64_t spool_bytes;
    uint64_t lag_ns; /* the age of the oldest that is waiting */
};

struct queue;

/* Takes up what the spool holds for this destination. `spool_fd` is negative if there is no spool. */
int queue_new(const struct destination_options *options, int spool_fd, struct queue **ret);
void queue_free(struct queue *queue);
DEFINE_CLEANUP(struct queue *, queue_free)

void queue_set_limits(struct queue *queue, const struct destination_options *options);

/* Copies `envelope`. One that has an error, or cannot be kept, counts as dropped. */
void queue_push(struct queue *queue, const struct buffer *envelope, enum window_detail detail);

/* Fills the envelope, ID and progress of a zeroed `delivery` from the next window. Returns 1, or 0 if none is
 * waiting, or a negative errno if it cannot be read just now. After 1, queue_finish() must follow. */
int queue_take(struct queue *queue, struct delivery *delivery);
void queue_finish(struct queue *queue, const struct delivery *delivery, enum outcome outcome);

struct queue_stats queue_stats(const struct queue *queue);

/* The windows that only memory holds. */
size_t queue_count_unspooled(const struct queue *queue);

const char *drop_reason_name(enum drop_reason reason);
