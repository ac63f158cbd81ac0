/* SPDX-License-Identifier: MIT */
#include "daemon/loss_log.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"

#define QUIET_NS (10 * NS_PER_SEC)

void loss_log_add(struct loss_log *log, const struct loss *loss) {
    log->unlogged[loss->cause].n_samples += loss->n_samples;
    log->unlogged[loss->cause].n_requests += loss->n_requests;
}

void loss_log_flush(struct loss_log *log, bool last) {
    static const char *const reasons[N_LOSS_CAUSES] = {
        [LOSS_BEHIND] =
            "the agent fell behind; see that it is not stopped or short of CPU, or lower its rate",
        [LOSS_MEMORY] =
            "the agent reached a bound on its memory; see that it is not short of it, or exclude some processes",
    };
    uint64_t now_ns = monotonic_ns();

    if (!last && now_ns < log->quiet_until_ns)
        return;
    for (enum loss_cause cause = 0; cause < N_LOSS_CAUSES; cause++) {
        struct loss sum = TAKE_VALUE(log->unlogged[cause], (struct loss){0});

        if (sum.n_samples == 0 && sum.n_requests == 0)
            continue;
        log_warning("lost %" PRIu64 " requests and %" PRIu64 " samples: %s", sum.n_requests, sum.n_samples,
                    reasons[cause]);
        log->quiet_until_ns = now_ns + QUIET_NS;
    }
}
