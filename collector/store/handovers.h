/* SPDX-License-Identifier: MIT */
#pragma once

/* An execution that runs through a restart of its agent can have a final record from each agent, and they may
 * arrive in any order. These few records are noted by key, so that it is counted and listed once. */

#include "collector/store/record.h"
#include "collector/store/store.h"

/* `record` is NULL for a tally, and `start` is the time that retention goes by. Returns 1 if nothing had been
 * noted for this execution, else 0. */
int handover_note(struct writer *writer, const uint8_t execution[EXECUTION_KEY_BYTES], int64_t start,
                  const struct record *record);

/* Gives a record that was handed over the numbers and flags of all that ended its execution. */
int handover_join(struct reader *reader, struct record *record);
