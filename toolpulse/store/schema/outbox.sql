-- What one channel knows as one alert. Its severity is fixed: an incident that rises moves to another alert.
CREATE TABLE IF NOT EXISTS alerts (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    channel     TEXT NOT NULL,
    key         TEXT NOT NULL,  -- the dedup key
    severity    TEXT NOT NULL,
    incident_id TEXT NOT NULL,  -- this and the next five are of the incident that opened it
    tool        TEXT NOT NULL,
    environment TEXT NOT NULL,
    host        TEXT,
    onset       REAL NOT NULL,
    started_at  REAL NOT NULL,
    closed_at   REAL            -- by the wall clock
);
CREATE INDEX IF NOT EXISTS alerts_open ON alerts (channel, host) WHERE closed_at IS NULL;

-- The incidents that an alert speaks for.
CREATE TABLE IF NOT EXISTS alert_members (
    alert_id    INTEGER NOT NULL,
    incident_id TEXT NOT NULL,
    tool        TEXT NOT NULL,
    is_open     INTEGER NOT NULL,
    incident    TEXT,  -- its latest state as JSON, until the alert closes
    PRIMARY KEY (alert_id, incident_id)
);
CREATE INDEX IF NOT EXISTS alert_members_incident ON alert_members (incident_id);

-- Messages to channels. Addresses and keys stay in the settings, and are only added when sending.
CREATE TABLE IF NOT EXISTS outbox (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    alert_id    INTEGER NOT NULL,
    channel     TEXT NOT NULL,
    key         TEXT NOT NULL,
    action      TEXT NOT NULL,
    severity    TEXT NOT NULL,
    message     TEXT,  -- JSON, while pending
    state       TEXT NOT NULL DEFAULT 'pending',  -- or delivered, or failed
    queued_at   REAL NOT NULL,
    finished_at REAL,
    attempts    INTEGER NOT NULL DEFAULT 0,
    error       TEXT
);
CREATE INDEX IF NOT EXISTS outbox_pending ON outbox (channel, key, id) WHERE state = 'pending';
CREATE INDEX IF NOT EXISTS outbox_alert ON outbox (alert_id);

-- Totals that outlive the outbox's rows.
CREATE TABLE IF NOT EXISTS alert_channels (
    channel           TEXT PRIMARY KEY,
    delivered         INTEGER NOT NULL DEFAULT 0,
    failed            INTEGER NOT NULL DEFAULT 0,
    errors            INTEGER NOT NULL DEFAULT 0,
    last_delivered_at REAL,
    last_error_at     REAL,
    last_error        TEXT
);
