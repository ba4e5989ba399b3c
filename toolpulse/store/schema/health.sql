-- What has been read of agents' transcripts. `toolpulse health` builds the same tables in a temporary file.
CREATE TABLE health_files (
    path BLOB PRIMARY KEY, -- bytes, since a name need not be UTF-8
    stamp TEXT NOT NULL, -- the file's identity, size and times when it was last read to its end
    modified REAL NOT NULL,
    problem TEXT,
    is_transcript INTEGER NOT NULL
) WITHOUT ROWID;

-- Where to go on reading. A database holds a part for each session.
CREATE TABLE health_cursors (
    path BLOB NOT NULL,
    part TEXT NOT NULL,
    bad_lines INTEGER NOT NULL,
    cursor TEXT NOT NULL, -- JSON
    PRIMARY KEY (path, part)
) WITHOUT ROWID;

-- One transcript, however many files hold copies of it.
CREATE TABLE health_runs (
    id INTEGER PRIMARY KEY,
    path BLOB NOT NULL,
    time REAL NOT NULL,
    run TEXT NOT NULL -- JSON
);

-- A hash of each event that has been counted.
CREATE TABLE health_marks (
    mark INTEGER PRIMARY KEY,
    run INTEGER NOT NULL
);

CREATE TABLE health_errors (
    run INTEGER NOT NULL,
    time REAL NOT NULL,
    class TEXT NOT NULL,
    cause TEXT NOT NULL,
    tool TEXT,
    model TEXT NOT NULL,
    message TEXT NOT NULL, -- scrubbed
    path TEXT,
    topic TEXT NOT NULL, -- errors that one fix would end have the same
    call TEXT -- a hash of the tool and its arguments
);
CREATE INDEX health_errors_by_run ON health_errors (run, time);

-- The follower's latest report and what it remembers between rounds, as JSON.
CREATE TABLE health_notes (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
