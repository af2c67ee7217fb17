CREATE TABLE progress (marker TEXT NOT NULL, generation INTEGER NOT NULL, since INTEGER NOT NULL, seen TEXT NOT NULL);
CREATE TABLE entries (
    path BLOB PRIMARY KEY, parent BLOB, kind TEXT NOT NULL, mode INTEGER NOT NULL, hash BLOB NOT NULL,
    is_ignored INTEGER NOT NULL, host_stamp TEXT NOT NULL,
    far_inode TEXT NOT NULL, far_written TEXT NOT NULL, far_changed TEXT NOT NULL
) WITHOUT ROWID;
CREATE INDEX children ON entries (parent);
CREATE INDEX ignored ON entries (path) WHERE is_ignored;
CREATE TABLE pending (path BLOB PRIMARY KEY);
CREATE TABLE repositories (path BLOB PRIMARY KEY, fingerprint TEXT NOT NULL);
PRAGMA user_version = 1;
