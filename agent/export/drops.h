/* SPDX-License-Identifier: MIT */
#pragma once

/* Owning up to the windows that a queue has dropped: in the log, and to a collector in a notice, which is a
 * window that holds losses and no samples. Nothing here locks. */

#include "base/buffer.h"
#include "profile/window.h"

enum drop_reason {
    DROP_FULL,
    DROP_EXPIRED,
    DROP_REFUSED,
    DROP_DAMAGED,
    DROP_NO_MEMORY,
    N_DROP_REASONS,
};

const char *drop_reason_name(enum drop_reason reason);

/* Starts zeroed. */
struct drop_log {
    uint64_t n_untold[N_DROP_REASONS];
    uint64_t next_warning_ns[N_DROP_REASONS];
};

/* Tells of each reason at most once in ten minutes, and of all that is left if this is the last call. */
void drop_log_tell(struct drop_log *log, const char *destination, bool is_last);

/* What has been dropped since the last notice was sent. A copy in the spool outlives the agent. One that
 * was not opened takes nothing in, and so never has news. */
struct notice {
    struct window *window;
    bool is_unsaved;
};

/* Takes up the copy in `folder_fd`, which may be negative. */
int notice_open(struct notice *notice, int folder_fd);
void notice_done(struct notice *notice);

bool notice_has_news(const struct notice *notice);

/* Adds what `dropped` held, and the losses that it was to report itself. */
void notice_add_window(struct notice *notice, const struct window *dropped);

/* For a window that was not read. `previous_unix_ns` is when the one before it was queued, or 0. */
void notice_add_unread(struct notice *notice, uint64_t previous_unix_ns, uint64_t queued_unix_ns);

/* Takes the labels of `window`'s host, unless it has some. Without any it counts for every host. */
void notice_take_labels(struct notice *notice, const struct window *window);

/* For one that has news. Stamps it with the present time. */
int notice_encode(struct notice *notice, struct buffer *out);

void notice_save(struct notice *notice, int folder_fd);
void notice_clear(struct notice *notice, int folder_fd);
