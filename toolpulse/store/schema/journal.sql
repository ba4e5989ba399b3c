-- When each finding opened, rose and ended, before the user's settings applied. Backtests run over it.
CREATE TABLE journal (
    id INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    tool TEXT NOT NULL,
    finding TEXT NOT NULL,
    stored_at REAL NOT NULL,
    report TEXT NOT NULL -- JSON
);
CREATE INDEX journal_by_age ON journal (stored_at);
