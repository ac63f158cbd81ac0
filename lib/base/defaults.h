/* SPDX-License-Identifier: MIT */
#pragma once

/* What the parts of the agent, and the commands that talk to it, assume of each other. */

#define DEFAULT_COLLECTOR_URL "http://127.0.0.1:8740"
#define DEFAULT_SERVICE "php"
#define WIKIMEDIA_DEBUG_HEADER "X-Wikimedia-Debug"
