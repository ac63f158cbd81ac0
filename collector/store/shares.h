/* SPDX-License-Identifier: MIT */
#pragma once

/* Share links: a random token, and what it opens. */

#include "base/hex.h"
#include "collector/store/store.h"

#define SHARE_TOKEN_BYTES HEX_BYTES(16)
#define SHARE_MAX_BYTES (32 * KIB)
#define SHARES_MAX 20000

/* The digest of its token, in hex. It names a link, and does not open it. */
#define SHARE_ID_BYTES HEX_BYTES(32)

int share_id(const char *token, char ret[SHARE_ID_BYTES]);

/* `life` is from its creation to its expiry. -EDQUOT if there are SHARES_MAX already. */
int share_create(struct store *store, struct range life, const char *content,
                 char ret_token[SHARE_TOKEN_BYTES]);

/* Appends the content to `out`. -ENOENT if the link never was, has expired or was revoked. */
int share_find(struct reader *reader, const char *token, int64_t now, struct range *ret_life,
               struct buffer *out);

/* `name` is its token or its ID. -ENOENT if there is no such link. */
int share_revoke(struct store *store, const char *name);

struct share {
    char id[SHARE_ID_BYTES];
    struct range life;
    struct unpacker content;
};

/* Calls `visit` for at most `limit` of the live links, the newest first, and stops if it fails. Returns 1 if
 * there are more. */
int shares_list(struct reader *reader, int64_t now, size_t offset, size_t limit,
                int (*visit)(const struct share *share, void *context), void *context);
