/* SPDX-License-Identifier: MIT */
#include "collector/store/handovers.h"

int handover_note(struct writer *writer, const uint8_t execution[EXECUTION_KEY_BYTES], int64_t start,
                  const struct record *record) {
    CLEANUP(buffer_done) struct buffer head = {0};
    int64_t bytes, is_known = 0;
    int r;

    if (record)
        record_pack_head(&head, record);
    if (head.error)
        return head.error;
    bytes = (int64_t)head.size + (int64_t)3 * ROW_BYTES;

    r = db_get(writer->db, &is_known, "SELECT 1 FROM handover WHERE execution = ? LIMIT 1",
               DB_BLOB(execution, EXECUTION_KEY_BYTES));
    if (r >= 0)
        r = db_run(writer->db, "INSERT OR IGNORE INTO handover VALUES (NULL, ?, ?, ?, ?, ?)",
                   DB_BLOB(execution, EXECUTION_KEY_BYTES), {record ? (int64_t)record_end_ns(record) : 0},
                   {start}, {bytes}, DB_BLOB(head.data, head.size));
    if (r < 0)
        return r;
    if (sqlite3_changes(writer->db->handle) > 0)
        writer_account(writer, STATE_HANDOVER_BYTES, bytes);
    return !is_known;
}

int handover_join(struct reader *reader, struct record *record) {
    const struct record given = *record;
    DB_ROWS rows = NULL;
    int r;

    r = db_query(
        reader->db, &rows,
        "SELECT record FROM handover WHERE execution = ? AND finish_ns != ? AND +id < ? ORDER BY finish_ns",
        DB_BLOB(given.request.execution, EXECUTION_KEY_BYTES), {(int64_t)record_end_ns(&given)},
        {reader->horizon[TABLE_HANDOVER]});
    while (r >= 0 && (r = db_next(rows)) > 0) {
        struct unpacker head;
        struct record part;

        r = reader_blob(reader, rows, 0, &head);
        if (r >= 0 && record_unpack(&head, &part))
            record_join(record, &part);
        if (r >= 0)
            r = unpacker_result(&head);
    }
    return r;
}
