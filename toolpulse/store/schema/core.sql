-- Times are epoch seconds.

CREATE TABLE checkpoints (
    namespace TEXT NOT NULL,
    key TEXT NOT NULL,
    value BLOB NOT NULL,
    UNIQUE (namespace, key)
);

CREATE TABLE counters (
    name TEXT NOT NULL,
    label TEXT NOT NULL,
    value NUMERIC NOT NULL,
    PRIMARY KEY (name, label)
) WITHOUT ROWID;

CREATE TABLE gauges (
    name TEXT NOT NULL,
    label TEXT NOT NULL,
    value REAL NOT NULL,
    PRIMARY KEY (name, label)
) WITHOUT ROWID;

CREATE TABLE incidents (
    id TEXT PRIMARY KEY,
    tool TEXT NOT NULL,
    environment TEXT NOT NULL,
    onset REAL NOT NULL,
    opened_at REAL NOT NULL,
    resolved_at REAL,
    stored_at REAL NOT NULL,
    body TEXT NOT NULL -- the whole incident with its findings, as JSON
);
CREATE INDEX incidents_by_tool ON incidents (tool);
CREATE INDEX incidents_by_resolution ON incidents (resolved_at);

CREATE TABLE tools (
    tool TEXT NOT NULL,
    environment TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (tool, environment)
);

-- An alias of a tool's own name has no tool, environment or side.
CREATE TABLE aliases (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    tool TEXT,
    environment TEXT,
    side TEXT,
    old TEXT NOT NULL,
    new TEXT NOT NULL
);
CREATE INDEX aliases_by_old ON aliases (old, tool);

CREATE TABLE actions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    time REAL NOT NULL,
    actor TEXT NOT NULL,
    action TEXT NOT NULL,
    tool TEXT,
    target TEXT,
    reason TEXT NOT NULL,
    expires_at REAL,
    detail TEXT NOT NULL
);

-- The catalog of Parquet files. A file counts from shown_at until hidden_at; null is unbounded.
CREATE TABLE files (
    path TEXT PRIMARY KEY, -- table/day/name, under tables/
    rows INTEGER NOT NULL,
    bytes INTEGER NOT NULL, -- on disk
    weight INTEGER NOT NULL, -- bytes in memory
    earliest REAL NOT NULL,
    latest REAL NOT NULL,
    stored_at REAL NOT NULL,
    shown_at REAL,
    hidden_at REAL
);

-- Tables that changed since they were last published to the views.
CREATE TABLE unpublished (name TEXT PRIMARY KEY, changes INTEGER NOT NULL) WITHOUT ROWID;
