/* SPDX-License-Identifier: MIT */
#pragma once

/* The signature of an upload, as docs/api.md defines it. */

#include <stddef.h>

#define SIGNATURE_HEADER "Flashlamp-Signature"
#define SIGNATURE_BYTES (sizeof("v1=") + 64)

/* Writes the value of SIGNATURE_HEADER. */
int signature_make(const char *secret, const void *body, size_t size, char ret[SIGNATURE_BYTES]);

/* -EKEYREJECTED if `signature` is wrong. The time taken does not tell how wrong. */
int signature_verify(const char *secret, const void *body, size_t size, const char *signature);
