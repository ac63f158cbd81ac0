/* SPDX-License-Identifier: MIT */
#pragma once

/* A window as bytes: what an agent uploads and spools (docs/formats.md). It is compressed already. */

#include "base/buffer.h"
#include "base/error.h"
#include "profile/read_limits.h"
#include "profile/window.h"

#define ENVELOPE_VERSION 1
#define ENVELOPE_MEDIA_TYPE "application/vnd.flashlamp.envelope"
#define UPLOAD_ID_BYTES 16

/* Random, and new for each encoding. A retry sends the same bytes, so the receiver can tell. */
struct upload_id {
    uint8_t bytes[UPLOAD_ID_BYTES];
};

/* Appends to `out`. With a NULL `id`, it makes a fresh one. */
int envelope_encode(const struct window *window, const struct upload_id *id, struct buffer *out);

/* Checks the header alone, at no cost. -EPROTONOSUPPORT for a newer version, else -EBADMSG. */
int envelope_peek(const void *data, size_t size, struct upload_id *ret_id, struct error *error);

/* Fails as envelope_peek() and read_limits.h say. In the result every reference is valid, spans are in order,
 * and each number, and the sum of each timeline, fits an int64_t. `ret_id` may be NULL. */
int envelope_decode(const void *data, size_t size, const struct read_limits *limits, struct window **ret,
                    struct upload_id *ret_id, struct error *error);
