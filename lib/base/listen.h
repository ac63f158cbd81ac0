/* SPDX-License-Identifier: MIT */
#pragma once

#include "base/address.h"

/* Returns a non-blocking TCP socket that listens on `address`, which becomes the one that was bound. A socket
 * that libmicrohttpd opens would tell neither why it failed nor which port it got. */
int listen_on(union listen_address *address, int backlog);
