/* SPDX-License-Identifier: MIT */
#pragma once

/* One SQLite connection, for one thread at a time.
 *
 * Failures are -ENOSPC, -ENOMEM, -EUCLEAN (a damaged file), -EBUSY or -EIO. */

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/map.h"
#include "collector/store/pack.h"

#define DB_BUSY_TIMEOUT_MS 2000

struct db {
    sqlite3 *handle;
    struct map statements; /* by the address of their SQL */
};

/* A writer creates the schema or brings it up to date, and refuses a newer one. */
int db_open(struct db *db, const char *path, bool writer, struct error *error);
void db_close(struct db *db);

/* Reads the start of every table from the file itself, to find gross damage. Not inside a transaction. */
int db_probe(struct db *db);

/* A parameter: {number}, or DB_BLOB() of bytes that outlive the statement's use. */
struct db_value {
    int64_t integer;
    const void *blob;
    size_t size;
};

#define DB_BLOB(data, n_bytes) \
    { .blob = (n_bytes) > 0 ? (const void *)(data) : "", .size = (n_bytes) }
#define DB_VALUES(...) ((const struct db_value[]){{0}, __VA_ARGS__} + 1)

int db_query_values(struct db *db, sqlite3_stmt **ret, const char *sql, const struct db_value *values);
int db_first_values(struct db *db, sqlite3_stmt **ret, const char *sql, const struct db_value *values);
int db_get_values(struct db *db, int64_t *ret, const char *sql, const struct db_value *values);

/* `sql` is a string constant, and is compiled once. Keep the rows in a DB_ROWS local, which lets go of them.
 */
#define db_query(db, ret_rows, sql, ...) db_query_values(db, ret_rows, sql, DB_VALUES(__VA_ARGS__))
DEFINE_CLEANUP(sqlite3_stmt *, sqlite3_reset)
#define DB_ROWS CLEANUP(sqlite3_resetp) sqlite3_stmt *

/* 1 for a row, 0 at the end. */
int db_next(sqlite3_stmt *rows);

/* db_query() and then db_next(). */
#define db_first(db, ret_rows, sql, ...) db_first_values(db, ret_rows, sql, DB_VALUES(__VA_ARGS__))

/* Runs a statement to its end and returns the number of rows that it gave. If there were any, `*ret` is the
 * sum of their first column; a NULL there does not count as a row. */
#define db_get(db, ret, sql, ...) db_get_values(db, ret, sql, DB_VALUES(__VA_ARGS__))
#define db_run(db, sql, ...) db_get_values(db, NULL, sql, DB_VALUES(__VA_ARGS__))

/* Runs an INSERT and returns the new row's ID. */
int64_t db_insert_values(struct db *db, const char *sql, const struct db_value *values);
#define db_insert(db, sql, ...) db_insert_values(db, sql, DB_VALUES(__VA_ARGS__))

static inline int64_t db_integer(sqlite3_stmt *rows, int column) {
    return sqlite3_column_int64(rows, column);
}

/* The bytes last until the next row. */
int db_blob(sqlite3_stmt *rows, int column, struct unpacker *ret);

/* Reads the column `content` of one table by row ID, several times faster than a statement does. */
struct db_cursor {
    struct db *db;
    const char *table;
    sqlite3_blob *blob;
    struct buffer content;
};

void db_cursor_done(struct db_cursor *cursor);

/* The bytes last until the next call. The row must exist. */
int db_cursor_read(struct db_cursor *cursor, int64_t id, struct unpacker *ret);

/* Ends the transaction, if one is open, without keeping anything. */
void db_roll_back(struct db *db);
