-- The rule of each tool whose shield is up. It is derived from the monitor's memory, and written whole.
CREATE TABLE shield_rules (
    tool TEXT NOT NULL,
    environment TEXT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (tool, environment)
);
