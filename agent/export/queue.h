/* SPDX-License-Identifier: MIT */
#pragma once

/* The windows that wait for one destination. Past a bound, windows shed detail, oldest first; only when none
 * has any left do the oldest go. Nothing here locks. */

#include "export/destination.h"
#include "export/drops.h"

#define QUEUE_MAX_WINDOWS 32768

/* n_queued = n_delivered + each n_dropped + n_waiting. The queue's own notices are in none of them. */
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

/* Logs what is left behind, and what is lost. */
void queue_free(struct queue *queue);
DEFINE_CLEANUP(struct queue *, queue_free)

void queue_set_limits(struct queue *queue, const struct destination_options *options);

/* Makes the queue's folder again if it has gone, and moves there what had to wait in memory. */
void queue_mend_spool(struct queue *queue, int spool_fd);

/* Copies `envelope`. One that has an error, or cannot be kept, counts as dropped. */
void queue_push(struct queue *queue, const struct buffer *envelope, enum window_detail detail);

/* Fills the envelope, ID and progress of a zeroed `delivery` from the next window. Returns 1, or 0 if none is
 * waiting, or a negative errno if it cannot be read just now. After 1, queue_finish() must follow. */
int queue_take(struct queue *queue, struct delivery *delivery);

/* Returns `outcome`, or OUTCOME_DAMAGED if that is why the window was refused. */
enum outcome queue_finish(struct queue *queue, const struct delivery *delivery, enum outcome outcome);

/* Whether a window is waiting that was held on its way, and whether one is that has not set out. */
bool queue_has_held(const struct queue *queue);
bool queue_has_untried(const struct queue *queue);

struct queue_stats queue_stats(const struct queue *queue);
