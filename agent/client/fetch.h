/* SPDX-License-Identifier: MIT */
#pragma once

/* HTTP for a command that a person runs: one blocking request at a time, which heeds the environment's proxy
 * settings and follows no redirect, as curl(1) does. */

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/error.h"

struct fetch_options {
    bool insecure;
    const char *ca_file;
    const char *bearer_token; /* NULL or "" for none */
    uint64_t timeout_ns;      /* 0 for none */
};

struct fetch_request {
    const char *url;
    const char *method;         /* NULL: POST if there is a body, else GET */
    const char *const *headers; /* NULL, or ending with NULL */
    const struct buffer *body;  /* may be NULL */
};

/* It keeps its connection open between requests. */
struct fetcher;

int fetcher_new(const struct fetch_options *options, struct fetcher **ret);
void fetcher_free(struct fetcher *fetcher);
DEFINE_CLEANUP(struct fetcher *, fetcher_free)

/* Returns the HTTP status. The response's body replaces what is in `body`, or is dropped if that is NULL. */
int fetch(struct fetcher *fetcher, const struct fetch_request *request, struct buffer *body,
          struct error *error);

/* A header of the last response, or NULL. It lasts until the next call of either function. */
const char *fetched_header(struct fetcher *fetcher, const char *name);

/* Appends `text`, percent-encoded. */
int url_add_escaped(struct buffer *url, const char *text);
