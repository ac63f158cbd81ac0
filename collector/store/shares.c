/* SPDX-License-Identifier: MIT */
#include "collector/store/shares.h"

#include <openssl/rand.h>
#include <openssl/sha.h>

struct digest {
    unsigned char bytes[SHA256_DIGEST_LENGTH];
};

static int digest_of(const char *token, struct digest *ret) {
    return SHA256((const unsigned char *)token, strlen(token), ret->bytes) ? 0 : -ENOMEM;
}

int share_id(const char *token, char ret[SHARE_ID_BYTES]) {
    struct digest digest;
    int r = digest_of(token, &digest);

    if (r >= 0)
        hex_encode(ret, &digest, sizeof(digest));
    return r;
}

int share_create(struct store *store, struct range life, const char *content,
                 char ret_token[SHARE_TOKEN_BYTES]) {
    CLEANUP(writer_end) struct writer writer = {0};
    unsigned char random[SHARE_TOKEN_BYTES / 2];
    struct digest digest;
    int64_t n_shares = 0;
    int r;

    if (RAND_bytes(random, sizeof(random)) != 1)
        return -EIO;
    r = digest_of(hex_encode(ret_token, random, sizeof(random)), &digest);
    if (r >= 0)
        r = writer_begin(&writer, store);
    if (r >= 0)
        r = db_get(writer.db, &n_shares, "SELECT count(*) FROM share");
    if (r < 0 || n_shares >= SHARES_MAX)
        return r < 0 ? r : -EDQUOT;

    r = db_run(writer.db, "INSERT INTO share VALUES (?, ?, ?, ?)", DB_BLOB(&digest, sizeof(digest)),
               {life.from}, {life.until}, DB_BLOB(content, strlen(content)));
    return r < 0 ? r : writer_commit(&writer);
}

int share_find(struct reader *reader, const char *token, int64_t now, struct range *ret_life,
               struct buffer *out) {
    struct unpacker content;
    struct digest digest;
    DB_ROWS rows = NULL;
    int r;

    r = digest_of(token, &digest);
    if (r >= 0)
        r = db_first(reader->db, &rows,
                     "SELECT created, expires, content FROM share WHERE digest = ? AND expires > ?",
                     DB_BLOB(&digest, sizeof(digest)), {now});
    if (r <= 0)
        return r < 0 ? r : -ENOENT;

    *ret_life = (struct range){db_integer(rows, 0), db_integer(rows, 1)};
    r = db_blob(rows, 2, &content);
    return r < 0 ? r : buffer_add(out, content.at, unpacker_left(&content));
}

int share_revoke(struct store *store, const char *name) {
    CLEANUP(writer_end) struct writer writer = {0};
    struct digest digest;
    int r;

    r = hex_decode(name, &digest, sizeof(digest)) >= 0 ? 0 : digest_of(name, &digest);
    if (r >= 0)
        r = writer_begin(&writer, store);
    if (r >= 0)
        r = db_run(writer.db, "DELETE FROM share WHERE digest = ?", DB_BLOB(&digest, sizeof(digest)));
    if (r < 0)
        return r;
    return sqlite3_changes(writer.db->handle) > 0 ? writer_commit(&writer) : -ENOENT;
}

int shares_list(struct reader *reader, int64_t now, size_t offset, size_t limit,
                int (*visit)(const struct share *share, void *context), void *context) {
    DB_ROWS rows = NULL;
    int r = db_query(reader->db, &rows,
                     "SELECT digest, created, expires, content FROM share INDEXED BY share_by_creation "
                     "WHERE expires > ? ORDER BY created DESC LIMIT -1 OFFSET ?",
                     {now}, {(int64_t)offset});

    while (r >= 0 && (r = db_next(rows)) > 0 && limit-- > 0) {
        struct share share = {.life = {db_integer(rows, 1), db_integer(rows, 2)}};
        struct unpacker digest;

        r = db_blob(rows, 0, &digest);
        if (r < 0 || unpacker_left(&digest) != sizeof(struct digest))
            return r < 0 ? r : -EUCLEAN;
        hex_encode(share.id, digest.at, sizeof(struct digest));
        r = db_blob(rows, 3, &share.content);
        if (r >= 0)
            r = visit(&share, context);
    }
    return r;
}
