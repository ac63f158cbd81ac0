/* SPDX-License-Identifier: MIT */
#pragma once

/* Which requests get more than the usual: the fast rate, or a kept timeline. Clients can cause both, so both
 * are capped. */

#include "base/map.h"
#include "capture/capture.h"

#define DEBUG_PERIOD_NS UINT64_C(1000000)

/* A zeroed struct has admitted nothing yet. */
struct admission {
    uint64_t minute;
    unsigned n_debug;
    unsigned n_kept;
    struct map n_kept_by_endpoint;
};

void admission_done(struct admission *admission);

enum debug_verdict {
    DEBUG_NOT_ASKED,
    DEBUG_REFUSED,
    DEBUG_ADMITTED,
};

/* `value` is the header's, "" if there is none. `n_running` is the number of debug requests in flight. */
enum debug_verdict admission_debug(struct admission *admission, const struct debug_options *options,
                                   const char *value, const char *pool, unsigned n_running, uint64_t now_ns);

/* May one more slow or failed request of this endpoint keep its timeline? */
bool admission_keep(struct admission *admission, unsigned max_per_minute, const char *endpoint,
                    uint64_t now_ns);
