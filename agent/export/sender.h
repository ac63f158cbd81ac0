/* SPDX-License-Identifier: MIT */
#pragma once

/* One destination at work: its queue, which outlives changes of options, and the thread that empties it. */

#include "export/queue.h"

struct sender_stats {
    char name[DESTINATION_NAME_BYTES];
    struct queue_stats queue;
    bool is_failing;
};

struct sender;

/* Sends nothing until it is started. */
int sender_new(const struct destination_options *options, int spool_fd, struct sender **ret);
void sender_free(struct sender *sender);

const char *sender_name(const struct sender *sender);

/* `options` must last until sender_stop(). */
int sender_start(struct sender *sender, const struct destination_options *options);

/* Asks the thread to end: after its present attempt, or with `drain`, once the queue is empty or an attempt
 * fails. */
void sender_ask_to_stop(struct sender *sender, bool drain);

/* Waits for that until a monotonic deadline, and then cancels the attempt. */
void sender_stop(struct sender *sender, uint64_t deadline_ns);

void sender_push(struct sender *sender, const struct buffer *envelope, enum window_detail detail);
void sender_mend_spool(struct sender *sender, int spool_fd);
void sender_stats(struct sender *sender, struct sender_stats *ret);

/* The pause after a failed attempt: between half and all of a delay that doubles, at random, so that a fleet
 * does not come back in step. `at_least_ns` raises the lower end, and the spread stays. */
uint64_t retry_delay_ns(unsigned n_earlier_failures, uint64_t at_least_ns);
