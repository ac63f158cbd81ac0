/* SPDX-License-Identifier: MIT */
#pragma once

/* Hands each window to every destination. One thread drives it; exporter_stats() is for any thread. */

#include "export/sender.h"

struct exporter;

/* With no destinations yet. `state_dir` is borrowed, and may be NULL. */
int exporter_new(const char *state_dir, struct exporter **ret, struct error *error);

/* Gives the destinations a last, short chance to take what is waiting. */
void exporter_free(struct exporter *exporter);
DEFINE_CLEANUP(struct exporter *, exporter_free)

/* Destinations change in two steps, so that a reload can still back out. The first does all that may fail and
 * changes nothing in use. After the second, `list` must last until it is replaced or the exporter is freed.
 * A destination that keeps its name keeps its queue. */
int exporter_prepare(struct exporter *exporter, const struct destination_list *list, struct error *error);
void exporter_commit(struct exporter *exporter, const struct destination_list *list);

/* Waits for the disk at most, never for a destination. */
void exporter_submit(struct exporter *exporter, const struct window *window);

/* Returns the number of destinations. */
size_t exporter_stats(struct exporter *exporter, struct sender_stats ret[MAX_DESTINATIONS]);
