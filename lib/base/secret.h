/* SPDX-License-Identifier: MIT */
#pragma once

/* Secrets come from files, never from a command line or the configuration. No message holds one. */

#include <stdbool.h>

#include "base/error.h"
#include "base/slice.h"

#define SECRET_MAX_BYTES 4095

struct secret {
    char text[SECRET_MAX_BYTES + 1]; /* padded with NULs; "" if there is none */
};

/* Fills a `struct secret`, as the parser of a flag or key. `source` is a path, or "credential:NAME" for one
 * of systemd's credentials. The file holds one line of text; space around it is not part of the secret. */
int secret_read(const char *source, void *field, struct error *error);

/* The time taken does not depend on the secret. Nothing equals an empty one. */
bool secret_equals(const struct secret *secret, const char *given);

/* The same for a secret that is not padded, so the time taken tells whether the sizes are equal. */
bool secret_slice_equals(struct slice secret, struct slice given);

/* True if `header`, the value of an HTTP Authorization or NULL, has the secret as a bearer token, or as the
 * password of Basic, which go tool pprof takes from a URL. */
bool secret_authorises(const struct secret *secret, const char *header);
