/* SPDX-License-Identifier: MIT */
#include "collector/store/sessions.h"

int session_end(struct store *store, const struct session *session) {
    CLEANUP(writer_end) struct writer writer = {0};
    int r = writer_begin(&writer, store);

    if (r >= 0)
        r = db_run(writer.db, "INSERT OR IGNORE INTO ended_session VALUES (?, ?)", {session->id},
                   {session->expires});
    return r < 0 ? r : writer_commit(&writer);
}

int session_has_ended(struct store *store, const struct session *session) {
    CLEANUP(reader_end) struct reader reader = {0};
    int64_t found;
    int r = reader_begin(&reader, store, 0);

    return r < 0 ? r : db_get(reader.db, &found, "SELECT 1 FROM ended_session WHERE id = ?", {session->id});
}
