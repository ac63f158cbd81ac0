/* SPDX-License-Identifier: MIT */
#pragma once

/* The database file: one writer at a time, in turn, and a few readers who each see one moment of it and
 * never hold the writer up. Any thread may use a store. */

#include "collector/store/state.h"

#define STORE_READERS 3

struct store;
struct dictionary_cache;

/* Creates the file if it is missing. Only one process can have it open. */
int store_open(const char *path, struct store **ret, struct error *error);
void store_close(struct store *store);
DEFINE_CLEANUP(struct store *, store_close)

/* Differs from that of every other database, and of a copy in another place. */
uint64_t store_identity(const struct store *store);

/* 0 while what is written will be there after a restart. -ESTALE if the file or its log is not the one at its
 * path, and -EUCLEAN once damage has been found. Writers then fail likewise. */
int store_health(const struct store *store);

/* Whoever gets a failure from the store passes it on here, so that damage is remembered. */
void store_note_result(struct store *store, int r);

/* The size of the file and its log. */
uint64_t store_file_bytes(const struct store *store);

/* Moves the log into the file and empties it, if it is longer than `max_bytes`. Queries wait meanwhile. */
int store_shrink_log(struct store *store, uint64_t max_bytes);

/* A transaction. Keep it in a zeroed local with CLEANUP(writer_end), which undoes what was not committed. */
struct writer {
    struct store *store;
    struct db *db;
    struct dictionary_cache *cache;
    struct state state; /* change it freely; committing saves it */
    struct state stored;
    bool cache_is_ahead; /* the cache has rows that only this transaction can see */
};

int writer_begin(struct writer *writer, struct store *store);

/* Once this succeeds, the changes are on disk. */
int writer_commit(struct writer *writer);
void writer_end(struct writer *writer);

/* Counts bytes, or with a negative number discounts them, towards one of the STATE_*_BYTES. */
static inline void writer_account(struct writer *writer, enum state_key key, int64_t bytes) {
    writer->state.values[key] += bytes;
}

/* The tables that requests are added to. Their row numbers rise. */
enum request_table {
    TABLE_BATCH,
    TABLE_CAPPED_BATCH,
    TABLE_KEPT,
    TABLE_HANDOVER,
    N_REQUEST_TABLES,
};

/* A snapshot, and what a query may still spend on it. Keep it in a zeroed local with CLEANUP(reader_end). */
struct reader {
    struct store *store;
    struct db *db;
    struct state state;
    uint64_t budget_bytes;
    int64_t horizon[N_REQUEST_TABLES]; /* only rows below these numbers are read */
};

/* -EBUSY if no reader came free in some seconds. */
int reader_begin(struct reader *reader, struct store *store, uint64_t budget_bytes);
void reader_end(struct reader *reader);

/* Lowers the horizon to just past the last rows. Another reader that is given it then sees no later request.
 */
int reader_find_horizon(struct reader *reader);

/* Pays for finding a row and reading `bytes` of it. -E2BIG once the budget is spent. */
int reader_spend(struct reader *reader, size_t bytes);

/* db_blob(), paid for. */
int reader_blob(struct reader *reader, sqlite3_stmt *rows, int column, struct unpacker *ret);
