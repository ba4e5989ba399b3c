CREATE TABLE probes (
    probe TEXT NOT NULL,
    environment TEXT NOT NULL,
    body TEXT NOT NULL, -- its schedule and totals, as JSON
    PRIMARY KEY (probe, environment)
);

-- Each probe's latest runs, and any that the monitor has yet to copy to the Parquet table of the same name.
CREATE TABLE probe_runs (
    id TEXT PRIMARY KEY,
    probe TEXT NOT NULL,
    environment TEXT NOT NULL,
    time REAL NOT NULL,
    copied INTEGER NOT NULL DEFAULT 0,
    body TEXT NOT NULL
);
CREATE INDEX probe_runs_by_probe ON probe_runs (probe, environment, time);
CREATE INDEX probe_runs_to_copy ON probe_runs (time) WHERE NOT copied;

CREATE TABLE probe_file_problems (file TEXT PRIMARY KEY, problem TEXT NOT NULL);
