-- Paths are bytes, relative to their project. Times are nanoseconds since 1970. `change.rs` describes a state.

CREATE TABLE projects (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  root BLOB NOT NULL UNIQUE,
  has_snapshot INTEGER NOT NULL DEFAULT 0, -- whether `files` has ever held the whole project
  used INTEGER NOT NULL
);

-- Each content once, compressed with LZ4, by its BLAKE3 hash.
CREATE TABLE contents (hash BLOB NOT NULL UNIQUE, packed BLOB NOT NULL);

-- Each project as it was last seen, by whichever process.
CREATE TABLE files (
  project INTEGER NOT NULL,
  folder BLOB NOT NULL,
  name BLOB NOT NULL,
  state BLOB NOT NULL,
  is_ignored INTEGER NOT NULL,
  size INTEGER NOT NULL,
  inode INTEGER NOT NULL,
  modified INTEGER NOT NULL,
  changed INTEGER NOT NULL,
  is_settled INTEGER NOT NULL,
  PRIMARY KEY (project, folder, name)
) WITHOUT ROWID;

-- The calls and jobs that may be changing a project now.
CREATE TABLE running (
  call INTEGER PRIMARY KEY,
  project INTEGER NOT NULL,
  process TEXT NOT NULL, -- the name of its file in the folder `running`
  started INTEGER NOT NULL,
  lineage TEXT NOT NULL -- JSON: the id and the tool of the call, then of its parent, and so on
);

-- Changes that were noticed together and belong to the same calls.
CREATE TABLE steps (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  project INTEGER NOT NULL,
  time INTEGER NOT NULL,
  kind TEXT NOT NULL, -- work, undo or redo
  stage TEXT NOT NULL, -- applying, tidying or done
  undone_by INTEGER
);
CREATE INDEX steps_of_project ON steps (project);
CREATE INDEX unfinished_steps ON steps (project) WHERE stage != 'done';

CREATE TABLE changes (
  step INTEGER NOT NULL,
  path BLOB NOT NULL,
  before BLOB,
  after BLOB,
  is_ignored INTEGER NOT NULL,
  doubt INTEGER
);
CREATE INDEX changes_of_step ON changes (step);

-- The calls that have a step.
CREATE TABLE calls (
  id INTEGER PRIMARY KEY,
  project INTEGER NOT NULL,
  top INTEGER NOT NULL, -- its top-level ancestor, or itself
  tool TEXT NOT NULL,
  has_expired INTEGER NOT NULL DEFAULT 0 -- whether one of its steps has been deleted
);

-- A step belongs to the calls that were running, and to their ancestors.
CREATE TABLE owners (call INTEGER NOT NULL, step INTEGER NOT NULL, PRIMARY KEY (call, step)) WITHOUT ROWID;
CREATE INDEX owners_of_step ON owners (step);

CREATE TABLE upkeep (last_sweep INTEGER NOT NULL);
INSERT INTO upkeep VALUES (0);
