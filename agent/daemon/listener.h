/* SPDX-License-Identifier: MIT */
#pragma once

/* The agent's own HTTP server, for those who pull: /debug/pprof/profile, /metrics and /healthz. */

#include "base/secret.h"
#include "daemon/metrics.h"

#define LISTENER_DEFAULT_ADDRESS "127.0.0.1:8741"

struct listener_options {
    const char *address; /* NULL: no listener */
    struct secret token;
    bool is_public; /* serve other hosts without a token */
};

int flag_listen_address(const char *value, void *field, struct error *error); /* const char * */
int listener_check(const struct listener_options *options, struct error *error);

struct listener;

/* Copies what it needs of `options`; `parts` must outlast it. */
int listener_new(const struct listener_options *options, const struct agent_parts *parts,
                 struct listener **ret, struct error *error);

/* Gives up any profile that is being taken. */
void listener_free(struct listener *listener);
DEFINE_CLEANUP(struct listener *, listener_free)

/* Takes over all of `options` but the address. */
void listener_set_access(struct listener *listener, const struct listener_options *options);
