/* SPDX-License-Identifier: MIT */
#pragma once

/* The command of `record -- COMMAND`: forked first and held, so that it can be followed from its exec. */

#include <signal.h>
#include <sys/types.h>

#include "capture/capture.h"

struct launch {
    pid_t pid;
    int gate_fd; /* the child waits for a byte here, and gives up at end of file */
};

#define LAUNCH_NONE ((struct launch){.gate_fd = -EBADF})

/* Under sudo, the command runs as the user who called sudo. It gets `signal_mask`. Logs its failures. */
int launch_prepare(struct launch *launch, char **argv, const sigset_t *signal_mask);

/* Registers the interpreters that the command is likely to run, then lets it go. */
int launch_release(struct launch *launch, char **argv, struct capture *capture);

/* Waits for the command, and returns its exit status as a shell would. */
int launch_wait(struct launch *launch);

/* A command that was never released does not run. */
void launch_done(struct launch *launch);
