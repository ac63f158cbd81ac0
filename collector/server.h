/* SPDX-License-Identifier: MIT */
#pragma once

/* HTTP, by libmicrohttpd. Each connection has a thread, so a slow query holds up no upload. */

#include "collector/api/api.h"

struct server;

/* `address` becomes the one that was bound. */
int server_start(struct api *api, union listen_address *address, struct server **ret, struct error *error);

/* Waits for the requests under way. */
void server_stop(struct server *server);
