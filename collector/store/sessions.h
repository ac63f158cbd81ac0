/* SPDX-License-Identifier: MIT */
#pragma once

/* The browser sessions that were signed out of. Live ones are not stored, so a full disk locks nobody out. */

#include "collector/store/store.h"

struct session {
    int64_t id; /* random */
    int64_t expires;
};

int session_end(struct store *store, const struct session *session);

/* 1 if it was ended, else 0. */
int session_has_ended(struct store *store, const struct session *session);
