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
INSERT INTO progress VALUES ('812/2026-03-01 10:00:00.100000000 +0000', 4, 1772359260, '2026-03-01 10:01:01.500000000 +0000');
INSERT INTO entries VALUES (
    CAST('src/main.rs' AS BLOB), CAST('src' AS BLOB), 'file', 420,
    X'af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262', 0, '77 1772359000000000000 1772359000000000000',
    '815', '0 2026-03-01 09:56:40.000000000 +0000', '2026-03-01 10:00:00.200000000 +0000'
);
INSERT INTO entries VALUES (CAST('target' AS BLOB), X'', 'folder', 493, zeroblob(32), 1, '', '', '', '');
INSERT INTO pending VALUES (CAST('data.bin' AS BLOB));
INSERT INTO repositories VALUES (CAST('.git' AS BLOB), '5d41402a');
