/* SPDX-License-Identifier: MIT */
#pragma once

/* The parts of a request that we read: what to look for, and what to make of what was found. */

#include <stddef.h>

#include "base/error.h"
#include "settings.h"

#define TRACE_ID_BYTES 32

/* Fills settings->fields. `debug_header` may be NULL. On failure nothing is changed. */
int fields_configure(struct kernel_settings *settings, const char *debug_header, struct error *error);

/* Points `ret` into the event's text; -EBADMSG if that does not hold every field. */
int fields_split(const struct request_begin_event *event, size_t size, const char *ret[static N_FIELDS]);

/* The ID that the client or its proxy chose, or NULL. It may lie in `scratch`. */
const char *fields_request_id(const char *const fields[static N_FIELDS],
                              char scratch[static TRACE_ID_BYTES + 1]);
