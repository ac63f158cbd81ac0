/* SPDX-License-Identifier: MIT */
#include "collector/store/losses.h"

#include <xxhash.h>

#include "base/clock.h"
#include "collector/store/sums.h"

#define LOSS_ROW_BYTES ((int64_t)3 * ROW_BYTES)

/* Losses are not paid for from the reader's budget: they must not be why a query fails. */
#define MAX_SCANNED 1000000

/* A host that keeps losing data gets a row for each stretch, not for each window. */
#define JOIN_GAP_SECONDS 10
#define JOIN_MAX_SECONDS (10 * MINUTE)

static int save_loss(struct writer *writer, const struct loss *loss, const struct buffer *labels,
                     int64_t latest) {
    int64_t from = MIN((int64_t)(loss->start_unix_ns / NS_PER_SEC), latest - 1);
    int64_t end = (int64_t)((loss->start_unix_ns + loss->duration_ns + NS_PER_SEC - 1) / NS_PER_SEC);
    int64_t until = MIN(MAX(end, from + 1), latest), host = (int64_t)XXH3_64bits(labels->data, labels->size);

    /* An agent that is set to send only aggregates reports this one all year round. */
    bool is_routine = loss->cause == LOSS_UNLISTED;
    int r;

    r = db_run(writer->db,
               "UPDATE loss SET start = min(start, ?1), until = max(until, ?2), "
               "samples = min(samples, 0x7fffffffffffffff - ?4) + ?4, "
               "requests = min(requests, 0x7fffffffffffffff - ?5) + ?5 "
               "WHERE id = (SELECT id FROM loss INDEXED BY loss_by_host WHERE host = ?6 AND cause = ?3 "
               "AND until BETWEEN ?1 - ?8 AND ?1 + ?9 AND start <= ?2 + ?8 "
               "AND max(until, ?2) - min(start, ?1) <= ?9 AND labels = ?7 LIMIT 1)",
               {from}, {until}, {loss->cause}, {(int64_t)loss->n_samples}, {(int64_t)loss->n_requests},
               {host}, DB_BLOB(labels->data, labels->size), {is_routine ? HOUR : JOIN_GAP_SECONDS},
               {is_routine ? HOUR : JOIN_MAX_SECONDS});
    if (r < 0 || sqlite3_changes(writer->db->handle) > 0)
        return r;

    writer_account(writer, STATE_AGGREGATE_BYTES, LOSS_ROW_BYTES + (int64_t)labels->size);
    return db_run(writer->db, "INSERT INTO loss VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", {from}, {until},
                  {loss->cause}, {(int64_t)loss->n_samples}, {(int64_t)loss->n_requests}, {host},
                  DB_BLOB(labels->data, labels->size));
}

int losses_save(struct writer *writer, const struct window *window, int64_t latest) {
    CLEANUP(buffer_done) struct buffer labels = {0};
    int r = window->n_losses > 0 ? series_pack_labels(window->profile, window->host_labels, &labels) : 0;

    /* With no labels, it matches every filter. */
    if (r == -EFBIG) {
        buffer_clear(&labels);
        r = 0;
    }
    for (size_t i = 0; i < window->n_losses && r >= 0; i++)
        r = save_loss(writer, &window->losses[i], &labels, latest);
    return r;
}

int losses_expire(struct writer *writer, int64_t time) {
    int64_t bytes = 0;
    int r = db_get(
        writer->db, &bytes,
        "DELETE FROM loss WHERE id IN (SELECT id FROM loss WHERE until <= ? LIMIT 1000) RETURNING length(labels)",
        {time});

    if (r > 0)
        writer_account(writer, STATE_AGGREGATE_BYTES, -(bytes + r * LOSS_ROW_BYTES));
    return r;
}

void losses_done(struct losses *losses) {
    for (size_t i = 0; i < losses->n_items; i++)
        free(losses->items[i].host);
}

static int consider(sqlite3_stmt *rows, const struct selection *selection, struct losses *losses) {
    struct stored_loss loss = {
        .range = {db_integer(rows, 0), db_integer(rows, 1)},
        .cause = (uint64_t)db_integer(rows, 2) < N_LOSS_CAUSES ? db_integer(rows, 2) : LOSS_UNKNOWN,
        .n_samples = (uint64_t)db_integer(rows, 3),
        .n_requests = (uint64_t)db_integer(rows, 4),
    };
    AUTO_FREE struct series *host = NULL;
    struct unpacker labels;
    int r = db_blob(rows, 5, &labels);

    if (r < 0)
        return r;
    host = series_new(0, labels);
    if (!host)
        return -ENOMEM;
    if (!series_passes(host, selection->filter, selection->n_filter, true))
        return 0;

    losses->latest_start = MAX(losses->latest_start, loss.range.from);
    losses->n_losses++;
    losses->n_samples = add_saturating(losses->n_samples, loss.n_samples);
    losses->n_requests = add_saturating(losses->n_requests, loss.n_requests);
    losses->truncated = losses->n_items == LOSSES_MAX_LISTED;
    if (!losses->truncated) {
        loss.host = TAKE_PTR(host);
        losses->items[losses->n_items++] = loss;
    }
    return 0;
}

int losses_find(struct reader *reader, const struct selection *selection, bool for_list, struct losses *ret) {
    DB_ROWS rows = NULL;
    int n_rows = 0, r;

    r = db_query(reader->db, &rows,
                 "SELECT start, until, cause, samples, requests, labels FROM loss "
                 "WHERE until > ? AND start < ? AND cause != ? ORDER BY until DESC",
                 {selection->range.from}, {selection->range.until}, {for_list ? -1 : LOSS_UNLISTED});
    while (r >= 0 && (r = db_next(rows)) > 0 && n_rows++ < MAX_SCANNED)
        r = consider(rows, selection, ret);
    ret->truncated |= r > 0;
    return MIN(r, 0);
}
