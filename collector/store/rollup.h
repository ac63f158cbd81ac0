/* SPDX-License-Identifier: MIT */
#pragma once

/* Adding each level of the history to the one above.
 *
 * A row is pending until it has been added to its parent bucket. So at every moment a bucket's true sum is
 * its own rows plus the pending rows below it, and that is what queries read. Nothing depends on when a
 * roll-up runs, and a late upload is just one more pending row on its way up. */

#include "collector/store/store.h"

/* Does a slice of what is due. Returns 1 if there was any, else 0. */
int rollup_step(struct writer *writer, int64_t now);
