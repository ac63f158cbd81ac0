-- SPDX-License-Identifier: MIT
-- Losses, capped requests, executions that outlive their agent, and sessions that were ended.
-- From this version on, a packed record may end in extra fields (collector/store/record.c).

-- The stretches of time of which a host's data is incomplete (collector/store/losses.h). `labels` are packed as a
-- series' are, and `host` is their hash.
CREATE TABLE loss (
    id INTEGER PRIMARY KEY,
    start INTEGER NOT NULL,
    until INTEGER NOT NULL,
    cause INTEGER NOT NULL,
    samples INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    host INTEGER NOT NULL,
    labels BLOB NOT NULL
);
CREATE INDEX loss_by_time ON loss (until, start);
CREATE INDEX loss_by_host ON loss (host, cause, until);

-- As `batch` and `batch_index`, for the slow, failed and debug requests that got no timeline. `flags` has those of
-- all the records.
CREATE TABLE capped_batch (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    first INTEGER NOT NULL,
    until INTEGER NOT NULL,
    part INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    records BLOB NOT NULL
);
CREATE INDEX capped_batch_by_time ON capped_batch (until, first, flags);
CREATE TABLE capped_batch_index (part INTEGER, hash INTEGER, batch INTEGER, PRIMARY KEY (part, hash, batch)) WITHOUT ROWID;

-- The final records of executions that more than one agent may end (collector/store/handovers.h), without their
-- bodies. `record` is empty if only a tally came.
CREATE TABLE handover (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    execution BLOB NOT NULL,
    finish_ns INTEGER NOT NULL,
    start INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    record BLOB NOT NULL,
    UNIQUE (execution, finish_ns)
);
CREATE INDEX handover_by_time ON handover (start);

-- The sessions that were signed out of, until they would have expired.
CREATE TABLE ended_session (id INTEGER PRIMARY KEY, expires INTEGER NOT NULL);
CREATE INDEX ended_session_by_expiry ON ended_session (expires);

CREATE INDEX share_by_creation ON share (created, expires);

-- Tells this database from others. It is never written again, so the log does not hide it from a check of the file.
CREATE TABLE identity (value INTEGER NOT NULL);
INSERT INTO identity VALUES (random());

-- STATE_MIXED_UNTIL
INSERT INTO state SELECT 26, ifnull(max(until), 0) FROM batch;
-- STATE_REQUESTS_GONE, if a batch has been deleted
INSERT INTO state SELECT 27, ifnull((SELECT min(until) FROM batch), (SELECT value + 1 FROM state WHERE key = 17))
    FROM sqlite_sequence WHERE name = 'batch' AND seq > (SELECT count(*) FROM batch);
