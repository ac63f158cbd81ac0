/* SPDX-License-Identifier: MIT */
#include "profiles.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    CLEANUP(profile_freep) struct profile *profile = NULL;
    struct error error = {0};
    int r = pprof_read(data, size, &fuzz_limits, &profile, NULL, &error);

    if (r < 0)
        check_refusal(r, &error);
    else
        check_writers(profile);
    return 0;
}
