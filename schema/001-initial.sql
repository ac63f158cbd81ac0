-- SPDX-License-Identifier: MIT
-- The collector's database. A file's number is the PRAGMA user_version that it leads to. A released file is
-- never edited, and a change to the layout of a blob needs a new one too.
--
-- Times are Unix seconds, and days count from 1970. collector/store/pack.h says how numbers are packed in blobs.

-- The numbers in enum state_key (collector/store/state.h).
CREATE TABLE state (key INTEGER PRIMARY KEY, value INTEGER NOT NULL);

-- The uploads that have been counted.
CREATE TABLE receipt (start INTEGER, upload INTEGER, PRIMARY KEY (start, upload)) WITHOUT ROWID;

-- The dictionary. A name is text; a function is two names and a line; a stack is pairs of function and line,
-- leaf first. No data later than last_day refers to a row, which tells retention when it can go.
CREATE TABLE name (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, last_day INTEGER NOT NULL, content BLOB NOT NULL);
CREATE TABLE function (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, last_day INTEGER NOT NULL, content BLOB NOT NULL);
CREATE TABLE stack (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, last_day INTEGER NOT NULL, content BLOB NOT NULL);
CREATE INDEX name_by_hash ON name (hash);
CREATE INDEX function_by_hash ON function (hash);
CREATE INDEX stack_by_hash ON stack (hash);

-- A label set, as one of the views sees it (collector/store/series.h).
CREATE TABLE series (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    view INTEGER NOT NULL,
    first_day INTEGER NOT NULL,
    last_day INTEGER NOT NULL,
    labels BLOB NOT NULL,
    UNIQUE (view, labels)
);
CREATE INDEX series_by_day ON series (view, last_day);

-- Weights by stack (collector/store/sums.h), apart from the small rows that describe them.
CREATE TABLE chunk (id INTEGER PRIMARY KEY, content BLOB NOT NULL);

-- Level 0 of the history: one upload's aggregates. `sections` says which part of the chunk is which series'.
-- Here and in `bucket`, a pending row has not been added to the level above yet.
CREATE TABLE upload (
    chunk INTEGER PRIMARY KEY,
    pending INTEGER NOT NULL,
    start INTEGER NOT NULL,
    until INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    sections BLOB NOT NULL
);
CREATE INDEX upload_by_time ON upload (pending, start, until);

-- The levels above. `due` is when a pending row is to be rolled up.
CREATE TABLE bucket (
    series INTEGER,
    pending INTEGER,
    level INTEGER,
    start INTEGER,
    due INTEGER NOT NULL,
    chunk INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    cpu_ns INTEGER NOT NULL,
    wall_ns INTEGER NOT NULL,
    requests INTEGER NOT NULL,
    PRIMARY KEY (series, pending, level, start)
) WITHOUT ROWID;
CREATE INDEX bucket_by_due ON bucket (due) WHERE pending = 1;
CREATE INDEX bucket_by_age ON bucket (level, start) WHERE pending = 0;

-- One upload's request records (collector/store/record.h). They all started in [first, until).
CREATE TABLE batch (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    first INTEGER NOT NULL,
    until INTEGER NOT NULL,
    part INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    records BLOB NOT NULL
);
CREATE INDEX batch_by_time ON batch (until, first);

-- Which batches hold a request ID. Hashes land all over an index, so it is cut into parts by arrival: writes
-- touch only the newest part, which stays in memory, and old parts go whole.
CREATE TABLE batch_index (part INTEGER, hash INTEGER, batch INTEGER, PRIMARY KEY (part, hash, batch)) WITHOUT ROWID;

-- The final record of each kept execution. `body` is its timeline, or its samples if it has none.
CREATE TABLE kept (
    id INTEGER PRIMARY KEY,
    execution BLOB NOT NULL UNIQUE,
    hash INTEGER NOT NULL,
    start INTEGER NOT NULL,
    flags INTEGER NOT NULL,
    bytes INTEGER NOT NULL,
    record BLOB NOT NULL,
    body BLOB NOT NULL
);
CREATE INDEX kept_by_hash ON kept (hash, start);
CREATE INDEX kept_by_time ON kept (start, flags);

-- Only a digest of the token is stored, so a copy of the database opens no link.
CREATE TABLE share (
    digest BLOB NOT NULL UNIQUE,
    created INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    content BLOB NOT NULL
);
CREATE INDEX share_by_expiry ON share (expires);
