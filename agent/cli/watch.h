/* SPDX-License-Identifier: MIT */
#pragma once

/* What record, top and dump share: a capture with default labels, driven until something happens. */

#include <signal.h>

#include "capture/capture.h"

struct watch {
    struct labeller *labeller;
    struct capture *capture;
    sigset_t original_mask;
    int signal_fd;
    int pidfd;
    struct {
        int number;
        bool is_from_terminal; /* so the whole foreground group has it */
    } signal;
};

#define WATCH_CLOSED ((struct watch){.signal_fd = -EBADF, .pidfd = -EBADF})

enum watch_outcome {
    WATCH_DEADLINE,
    WATCH_WINDOW_DUE,
    WATCH_SIGNAL, /* SIGINT, SIGTERM or SIGHUP */
    WATCH_EXITED, /* the process of options->pid */
    WATCH_INPUT,
};

/* From here on, signals wait for watch_run(). These log their failures. */
int watch_catch_signals(struct watch *watch);
int watch_start(struct watch *watch, struct capture_options options);

/* Returns an enum watch_outcome. `input_fd` may be negative. */
int watch_run(struct watch *watch, uint64_t deadline_ns, int input_fd);

void watch_done(struct watch *watch);

/* Says what was looked for, for when no PHP was found. */
void watch_explain_absence(pid_t pid);
