/* SPDX-License-Identifier: MIT */
#include "collector/store/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "collector/store/dictionary.h"

#define READER_WAIT_SECONDS 10

/* Finding a row takes about as long as adding up this much of one. */
#define ROW_COST_BYTES 128

struct store {
    int lock_fd;
    char *log_path;

    pthread_mutex_t mutex;
    pthread_cond_t changed;

    /* Writers take tickets: with a bare mutex, upkeep in a loop could keep uploads waiting. */
    uint64_t next_ticket;
    uint64_t now_serving;
    struct db writer;
    struct dictionary_cache *cache;

    struct db readers[STORE_READERS];
    struct db *idle_readers[STORE_READERS];
    size_t n_idle_readers;
    bool draining;
};

int store_open(const char *path, struct store **ret, struct error *error) {
    CLEANUP(store_closep) struct store *store = malloc(sizeof(*store));
    AUTO_FREE char *real_path = NULL;
    int r;

    if (!store)
        return -ENOMEM;
    *store = (struct store){
        .lock_fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, 0600),
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    if (store->lock_fd < 0)
        return error_set(error, -errno, "cannot open %s: %m; choose a writable place with --db", path);
    if (flock(store->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return error_set(error, -EBUSY, "%s is in use by another collector", path);

    /* An absolute path cannot be mistaken for one of SQLite's special names. */
    real_path = realpath(path, NULL);
    if (!real_path)
        return -errno;
    if (asprintf(&store->log_path, "%s-wal", real_path) < 0) {
        store->log_path = NULL;
        return -ENOMEM;
    }

    r = dictionary_cache_new(&store->cache);
    if (r >= 0)
        r = db_open(&store->writer, real_path, true, error);
    for (size_t i = 0; i < STORE_READERS && r >= 0; i++) {
        r = db_open(&store->readers[i], real_path, false, error);
        store->idle_readers[store->n_idle_readers++] = &store->readers[i];
    }
    if (r < 0)
        return r;

    *ret = TAKE_PTR(store);
    return 0;
}

void store_close(struct store *store) {
    if (!store)
        return;

    for (size_t i = 0; i < STORE_READERS; i++)
        db_close(&store->readers[i]);
    db_close(&store->writer);
    /* Last, since closing any descriptor of a file drops the POSIX locks that SQLite holds on it. */
    closep(&store->lock_fd);
    free(store->cache);
    free(store->log_path);
    free(store);
}

static uint64_t log_bytes(const struct store *store) {
    struct stat status;

    return stat(store->log_path, &status) < 0 ? 0 : (uint64_t)status.st_size;
}

uint64_t store_file_bytes(const struct store *store) {
    struct stat status;

    return (fstat(store->lock_fd, &status) < 0 ? 0 : (uint64_t)status.st_size) + log_bytes(store);
}

static void take_turn(struct store *store) {
    LOCK_SCOPE(&store->mutex);

    for (uint64_t ticket = store->next_ticket++; ticket != store->now_serving;)
        pthread_cond_wait(&store->changed, &store->mutex);
}

static void pass_turn(struct store *store) {
    LOCK_SCOPE(&store->mutex);

    store->now_serving++;
    pthread_cond_broadcast(&store->changed);
}

static void set_draining(struct store *store, bool draining) {
    LOCK_SCOPE(&store->mutex);

    store->draining = draining;
    pthread_cond_broadcast(&store->changed);
    while (draining && store->n_idle_readers < STORE_READERS)
        pthread_cond_wait(&store->changed, &store->mutex);
}

/* SQLite starts its log afresh only at a moment with no reader, which overlapping queries never leave. */
int store_shrink_log(struct store *store, uint64_t max_bytes) {
    int r;

    if (log_bytes(store) <= max_bytes)
        return 0;

    set_draining(store, true);
    take_turn(store);
    /* A backup may be reading from outside. Uploads must not wait for it. */
    sqlite3_busy_timeout(store->writer.handle, 0);
    r = db_run(&store->writer, "PRAGMA wal_checkpoint(TRUNCATE)");
    sqlite3_busy_timeout(store->writer.handle, DB_BUSY_TIMEOUT_MS);
    pass_turn(store);
    set_draining(store, false);
    return r;
}

int writer_begin(struct writer *writer, struct store *store) {
    int r;

    take_turn(store);
    *writer = (struct writer){.store = store, .db = &store->writer, .cache = store->cache};

    db_roll_back(writer->db);
    r = db_run(writer->db, "BEGIN IMMEDIATE");
    if (r >= 0)
        r = state_load(writer->db, &writer->stored);
    writer->state = writer->stored;
    return r;
}

int writer_commit(struct writer *writer) {
    int r = state_save(writer->db, &writer->state, &writer->stored);

    if (r >= 0)
        r = db_run(writer->db, "COMMIT");
    if (r >= 0)
        writer->cache_is_ahead = false;
    return r;
}

void writer_end(struct writer *writer) {
    if (!writer->store)
        return;

    db_roll_back(writer->db);
    if (writer->cache_is_ahead)
        dictionary_cache_clear(writer->cache);
    pass_turn(TAKE_PTR(writer->store));
}

static struct db *take_reader(struct store *store) {
    uint64_t deadline_ns = monotonic_ns() + READER_WAIT_SECONDS * NS_PER_SEC;
    LOCK_SCOPE(&store->mutex);

    while (store->draining || store->n_idle_readers == 0) {
        if (monotonic_ns() >= deadline_ns)
            return NULL;
        cond_wait_until(&store->changed, &store->mutex, deadline_ns);
    }
    return store->idle_readers[--store->n_idle_readers];
}

int reader_begin(struct reader *reader, struct store *store, uint64_t budget_bytes) {
    struct db *db = take_reader(store);
    int r;

    if (!db)
        return -EBUSY;
    *reader = (struct reader){.store = store, .db = db, .budget_bytes = budget_bytes};

    db_roll_back(db);
    r = db_run(db, "BEGIN");
    return r < 0 ? r : state_load(db, &reader->state);
}

void reader_end(struct reader *reader) {
    struct store *store = TAKE_PTR(reader->store);

    if (!store)
        return;

    db_roll_back(reader->db);
    LOCK_SCOPE(&store->mutex);
    store->idle_readers[store->n_idle_readers++] = reader->db;
    pthread_cond_broadcast(&store->changed);
}

int reader_spend(struct reader *reader, size_t bytes) {
    if (reader->budget_bytes < bytes + ROW_COST_BYTES)
        return -E2BIG;
    reader->budget_bytes -= bytes + ROW_COST_BYTES;
    return 0;
}

int reader_blob(struct reader *reader, sqlite3_stmt *rows, int column, struct unpacker *ret) {
    int r = db_blob(rows, column, ret);

    return r < 0 ? r : reader_spend(reader, unpacker_left(ret));
}
