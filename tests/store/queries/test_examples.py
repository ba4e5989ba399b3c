import json

import msgspec

from tests.support.stored import START, frame, incident, open_store
from toolpulse.calls import DAY
from toolpulse.store.queries.examples import around, paths_of
from toolpulse.store.queries.reader import Reader
from toolpulse.store.queries.scope import Period, Subject

FINDING = incident().findings[0]  # begins at START, and is detected 13 s later


def chosen(folder, bodies, finding=FINDING, gaps=()):
    """`bodies` maps seconds from the onset to what was both sent and answered."""
    key = {"tool": "search", "environment": "default", "shape_hash": "0" * 16}
    rows = [key | {"time": START + at, finding.side: json.dumps(body)} for at, body in bodies.items()]
    with open_store(folder) as store:
        store.commit({"examples": frame("examples", rows)}, lambda db: None)
    with Reader(folder) as reader:
        pair = around(reader, Subject("search", "default"), finding, Period(START - DAY, START, gaps))
    return [example and example.time - START for example in pair]


def ranked(rank):
    return {"results": [{"rank": rank}]}


def test_before_has_the_field_and_after_is_the_call_that_raised_it(tmp_path):
    bodies = {-900: ranked(1), -600: ranked(1), -60: {"results": []}, 12: ranked(1), 13: ranked(None)}
    assert chosen(tmp_path, bodies) == [-600, 13]


def test_an_earlier_incident_is_not_shown_as_normal(tmp_path):
    gaps = ((START - 700, START - 500),)
    assert chosen(tmp_path, {-900: ranked(1), -600: ranked("1")}, gaps=gaps) == [-900, None]


def test_a_finding_about_arguments_shows_requests(tmp_path):
    finding = msgspec.structs.replace(FINDING, side="request")
    assert chosen(tmp_path, {-60: ranked(1), 20: ranked("1")}, finding) == [-60, 20]


def test_a_renamed_field_is_looked_for_under_both_names():
    finding = msgspec.structs.replace(FINDING, kind="renamed", field="arr", after="revenue.annual")
    assert paths_of(finding) == [("arr",), ("revenue", "annual")]
