/* SPDX-License-Identifier: MIT */
#pragma once

/* Tells the log of lost data: at once, and while it goes on, in sums. */

#include "profile/window.h"

/* Starts zeroed. */
struct loss_log {
    struct loss unlogged[N_LOSS_CAUSES];
    uint64_t quiet_until_ns;
};

void loss_log_add(struct loss_log *log, const struct loss *loss);

/* Call it now and then, and with `last` at the end. */
void loss_log_flush(struct loss_log *log, bool last);
