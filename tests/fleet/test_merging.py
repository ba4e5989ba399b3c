import sqlite3

from toolpulse.fleet.view import merging


def database(script):
    db = sqlite3.connect(":memory:")
    db.executescript(f"CREATE TABLE unpublished (name PRIMARY KEY, changes); {script}")
    return db


def test_a_new_table_is_merged_by_the_names_of_its_columns():
    parts = [
        database("CREATE TABLE notes (id, alert_id, count); INSERT INTO notes VALUES (1, 2, 5);"),
        database("CREATE TABLE notes (count, id, alert_id); INSERT INTO notes VALUES (6, 1, 2);"),
    ]
    view = database("CREATE TABLE notes (alert_id, count, id PRIMARY KEY); CREATE TABLE health_notes (name);")
    assert merging.shared_tables(view) == {"notes"}
    rows = merging.merged("notes", [merging.rows_of(db, "notes") for db in parts])
    assert [merging.replace_rows(view, "notes", rows) for _ in range(2)] == [True, False]
    assert view.execute("SELECT id, alert_id, count FROM notes ORDER BY id").fetchall() == [
        (2, 4, 5),
        (3, 5, 6),
    ]


def test_a_channels_totals_add_up_and_its_latest_error_stands():
    columns = ("channel", "delivered", "last_delivered_at", "last_error_at", "last_error")
    parts = [("slack", 2, 50.0, 10.0, "HTTP 500"), ("slack", 3, None, 20.0, "HTTP 429")]
    [total] = merging.merged("alert_channels", [[dict(zip(columns, row, strict=True))] for row in parts])
    assert tuple(total.values()) == ("slack", 5, 50.0, 20.0, "HTTP 429")


def test_gauges_add_up_unless_the_worst_is_what_matters():
    parts = [
        [{"name": name, "label": "", "value": n} for name in ("rules_valid", "other")] for n in (1, 0, 1)
    ]
    assert [row["value"] for row in merging.merged("gauges", parts)] == [0, 2]
