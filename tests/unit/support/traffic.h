/* SPDX-License-Identifier: MIT */
#pragma once

/* Windows for the tests of what the agent and the collector do with a window. */

#include "profile/window.h"

/* `stack` is "ROOT;...;LEAF", each frame a built-in's "name", a function's "name|file", or a script's
 * "/path". `labels` is "key=value,key=value". */
void traffic_add_sample(struct window *window, const char *stack, const char *labels, struct weight weight);

/* Finished requests of 10 ms each, with IDs that do not compress. The first `n_kept` are slow. */
struct window *traffic_window(unsigned n_requests, unsigned n_kept, uint64_t seed);
