/* SPDX-License-Identifier: MIT */
#include "profile/merge.h"
#include "profiles.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char *const prefixes[] = {"/*/a", "*", NULL}, *const hidden[] = {"::", NULL};
    CLEANUP(folded_reader_freep) struct folded_reader *reader = NULL;
    CLEANUP(profile_freep) struct profile *profile = NULL, *merged = NULL;
    const char *text = (const char *)data;
    struct error error = {0};
    int r;

    assert(folded_reader_new(size % 3 ? FOLDED_SAMPLES : FOLDED_MICROSECONDS, size % 2 * 999, &fuzz_limits,
                             &reader) >= 0);
    r = folded_reader_feed(reader, text, size / 2, &error);
    if (r >= 0)
        r = folded_reader_feed(reader, text + size / 2, size - size / 2, &error);
    if (r >= 0)
        r = folded_reader_finish(reader, &profile, &error);
    if (r < 0) {
        check_refusal(r, &error);
        return 0;
    }

    assert(profile_new(&merged) >= 0);
    assert(profile_merge(merged, profile, &(struct filter){.hide = hidden, .strip_prefixes = prefixes}) >= 0);
    assert(profile_total(merged)->wall_ns == profile_total(profile)->wall_ns);
    check_writers(merged);
    return 0;
}
