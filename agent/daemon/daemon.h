/* SPDX-License-Identifier: MIT */
#pragma once

/* The running agent. The calling thread takes closed windows from the sampler to the queues, and answers
 * signals and the watchdog; sampling, each destination and the listener have threads of their own. */

#include "daemon/settings.h"

/* Runs until SIGINT or SIGTERM, and logs its failures. It takes `settings`, and loads new ones from the same
 * command line on SIGHUP. */
int daemon_run(struct settings *settings, int argc, char **argv);
