PRAGMA user_version = 1;
-- Times are milliseconds since 1970.
CREATE TABLE conversations (
    session_key TEXT PRIMARY KEY,
    title TEXT NOT NULL,
    agent TEXT NOT NULL,
    parent_session_key TEXT,
    model TEXT NOT NULL,
    status TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    message_count INTEGER NOT NULL DEFAULT 0,
    input_tokens INTEGER NOT NULL DEFAULT 0,
    output_tokens INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX conversations_by_status ON conversations (status);

CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session_key TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    role TEXT NOT NULL,
    content TEXT NOT NULL,
    tool_calls TEXT NOT NULL,
    tool_call_id TEXT,
    created_at INTEGER NOT NULL
);
CREATE INDEX messages_by_conversation ON messages (session_key);

CREATE TABLE attachments (
    message_id INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    media_type TEXT NOT NULL,
    data BLOB NOT NULL
);
CREATE INDEX attachments_by_message ON attachments (message_id);

CREATE TABLE events (
    cursor INTEGER PRIMARY KEY AUTOINCREMENT,
    session_key TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    kind TEXT NOT NULL,
    data TEXT NOT NULL,
    created_at INTEGER NOT NULL
);
CREATE INDEX events_by_conversation ON events (session_key);

CREATE TABLE inbox (
    id INTEGER PRIMARY KEY,
    session_key TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    content TEXT NOT NULL
);

CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    session_key TEXT NOT NULL REFERENCES conversations ON DELETE CASCADE,
    agent TEXT NOT NULL,
    action TEXT NOT NULL,
    reason TEXT NOT NULL,
    pattern_key TEXT NOT NULL,
    decision TEXT,
    created_at INTEGER NOT NULL
);
CREATE INDEX approvals_by_conversation ON approvals (session_key);

INSERT INTO conversations VALUES
    ('conv_000000000001', 'Tidy up', 'main', NULL, 'sample', 'completed', 1798200000000, 1798200004000, 4, 20, 4);
INSERT INTO messages VALUES
    (1, 'conv_000000000001', 'user', 'Tidy up', '[]', NULL, 1798200000000),
    (2, 'conv_000000000001', 'assistant', '',
        '[{"id":"call_1","name":"terminal","arguments":"{\"command\":\"rm -r build\"}"}]', NULL, 1798200001000),
    (3, 'conv_000000000001', 'tool', '{"output":"","exit_code":0,"error":null}', '[]', 'call_1', 1798200003000),
    (4, 'conv_000000000001', 'assistant', 'Done.', '[]', NULL, 1798200004000);
INSERT INTO attachments VALUES (3, 'image/png', X'89504E47');
INSERT INTO approvals VALUES ('approval_000000000001', 'conv_000000000001', 'main', 'rm -r build',
    'recursive deletion', 'recursive-delete', 'allow-once', 1798200002000);
INSERT INTO events VALUES
    (1, 'conv_000000000001', 'conversation_started', '{"title":"Tidy up","agent":"main","parent_session_key":null}',
        1798200000000),
    (2, 'conv_000000000001', 'conversation_ended', '{"status":"completed"}', 1798200004000);
