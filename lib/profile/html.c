/* SPDX-License-Identifier: MIT */
#include "profile/html.h"

#include <string.h>

#include "profile/json.h"
#include "web/viewer_files.h"

/* Inside a <script>, only a '<' can begin markup. In JSON it occurs only in strings, which can escape it. */
static int add_profile(const struct profile *profile, enum profile_clock clock, struct buffer *out) {
    CLEANUP(buffer_done) struct buffer json = {0};
    const char *rest, *bracket;
    int r;

    r = json_profile_write(profile, clock, &json);
    if (r < 0)
        return r;

    for (rest = json.data; (bracket = strchr(rest, '<')); rest = bracket + 1) {
        buffer_add(out, rest, (size_t)(bracket - rest));
        buffer_add_string(out, "\\u003c");
    }
    return buffer_add_string(out, rest);
}

/* The viewer reads an array: the profile, then its baseline if it has one. */
static int write_page(const struct profile *const *profiles, size_t n_profiles, enum profile_clock clock,
                      struct buffer *out) {
    buffer_add_string(out, web_viewer_head);
    for (size_t i = 0; i < n_profiles; i++) {
        int r;

        buffer_add_string(out, i == 0 ? "[" : ",");
        r = add_profile(profiles[i], clock, out);
        if (r < 0)
            return r;
    }
    buffer_add_string(out, "]");
    return buffer_add_string(out, web_viewer_tail);
}

int html_write(const struct profile *profile, enum profile_clock clock, struct buffer *out) {
    return write_page(&profile, 1, clock, out);
}

int html_write_diff(const struct profile *baseline, const struct profile *profile, enum profile_clock clock,
                    struct buffer *out) {
    return write_page((const struct profile *[]){profile, baseline}, 2, clock, out);
}
