/* SPDX-License-Identifier: MIT */
#pragma once

/* Running totals of request time by entry point and component, for /metrics. For any thread. */

#include "base/buffer.h"
#include "daemon/components.h"
#include "profile/window.h"

/* What is past these bounds counts under "[other]". */
#define BREAKDOWN_MAX_ENTRIES 64
#define BREAKDOWN_MAX_COMPONENTS 1024 /* pairs of entry point and component */

struct breakdown;

int breakdown_new(struct breakdown **ret);
void breakdown_free(struct breakdown *breakdown);
DEFINE_CLEANUP(struct breakdown *, breakdown_free)

int breakdown_add(struct breakdown *breakdown, const struct window *window,
                  const struct component_rules *rules);
void breakdown_write(struct breakdown *breakdown, struct buffer *out);
