/* SPDX-License-Identifier: MIT */
#pragma once

/* Secrets come from files, never from a command line or the configuration itself, and no message holds one.
 */

#include "base/error.h"

#define SECRET_MAX_BYTES 4095

struct secret {
    char text[SECRET_MAX_BYTES + 1]; /* "" if there is none */
};

/* Fills a `struct secret`, as the parser of a flag or key. `source` is a path, or "credential:NAME" for one
 * of systemd's credentials. The file holds one line of text; space around it is not part of the secret. */
int secret_read(const char *source, void *field, struct error *error);
