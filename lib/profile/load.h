/* SPDX-License-Identifier: MIT */
#pragma once

/* A saved profile, whatever its format. */

#include "profile/pprof.h"

/* Reads pprof or folded stacks, gzipped or not, within READ_LIMITS_FILE. A `path` of "-" is standard input.
 *
 * Folded stacks are in microseconds if the name ends in .folded or .folded.gz. Otherwise they count samples
 * of `period_ns`, which is 0 if unknown. They rarely say which clock they are on: then neither of
 * `ret_clocks` is set, and the profile has the same weights on both. */
int profile_load(const char *path, uint64_t period_ns, struct profile **ret, struct pprof_clocks *ret_clocks,
                 struct error *error);
