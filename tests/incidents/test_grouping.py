import pytest

from tests.support.grouping import Grouped, T, finding
from toolpulse.calls import DAY, HOUR, MINUTE
from toolpulse.incidents.grouping import LINGER
from toolpulse.incidents.policy import Mute
from toolpulse.incidents.story import as_alerted

HOST = {"host": "api.example"}


def test_findings_that_begin_together_page_once_and_resolve_together():
    rank, url = finding("rank"), finding("url", onset=T + 20 * MINUTE)
    grouped = Grouped().open(rank).open(url, call=900).end(rank, T + 2 * HOUR)
    assert [incident.resolved_at for incident in grouped.incidents] == [None]
    [incident] = grouped.end(url, T + 3 * HOUR).incidents
    assert (incident.severity, incident.paged_at, incident.resolved_at) == ("page", T + 10, T + 3 * HOUR)


@pytest.mark.parametrize(
    ("later", "call", "pages"), [(2 * HOUR, 900, 2), (2 * HOUR, 20, 1), (50 * MINUTE, 900, 1)]
)
def test_a_break_an_hour_and_fifty_calls_later_pages_again(later, call, pages):
    grouped = Grouped().open(finding("rank", **HOST)).open(finding("url", onset=T + later, **HOST), call=call)
    assert [bool(incident.paged_at) for incident in grouped.incidents] == [True] * pages


def test_a_warning_rises_to_a_page_under_the_same_id():
    [incident] = Grouped().open(finding("score", "warning")).open(finding("rank", onset=T + 60)).incidents
    assert (incident.opened_at, incident.paged_at) == (T + 10, T + 70)


@pytest.mark.parametrize("heals", [True, False])
def test_a_warning_never_holds_a_page_open(heals):
    rank, score = finding("rank"), finding("score", "warning", T + 60)
    grouped = Grouped().open(rank).open(score).end(rank, T + HOUR)
    assert grouped.incidents[0].resolved_at == T + HOUR
    if heals:
        grouped.end(score, T + HOUR + 15 * MINUTE)
    rest = grouped.wait(T + 5 * HOUR).incidents[1:]
    assert [(i.severity, i.opened_at) for i in rest] == ([] if heals else [("warning", T + HOUR + LINGER)])


def test_a_warning_that_outlasted_its_page_ends_in_both_incidents_and_nothing_is_kept():
    rank, score = finding("rank"), finding("score", "warning", T + 60)
    grouped = Grouped().open(rank).open(score).end(rank, T + HOUR).wait(T + 5 * HOUR).end(score, T + 6 * HOUR)
    assert [incident.open_findings for incident in grouped.incidents] == [[], []]
    assert grouped.wait(T + 7 * HOUR).grouping._groups == []


def test_an_undone_accept_reopens_the_same_incident():
    rank = finding("rank")
    [incident] = Grouped().open(rank).end(rank, T + HOUR, "accepted").wait(T + DAY).open(rank).incidents
    assert (incident.resolved_at, as_alerted(incident)) == (None, incident)


def test_a_break_during_a_mute_is_a_muted_page_and_is_sent_when_the_mute_expires():
    grouped = Grouped().mute(Mute("search", "results", None, T + HOUR))
    [incident] = grouped.open(finding("results[*].rank")).incidents
    assert (incident.severity, incident.paged_at, as_alerted(incident)) == ("page", None, None)
    [incident] = grouped.wait(T + 2 * HOUR).incidents
    assert (incident.paged_at, as_alerted(incident)) == (T + HOUR, incident)


def test_a_mute_of_one_field_or_environment_leaves_the_others():
    grouped = Grouped().mute(
        Mute("search", "debug", None, T + HOUR), Mute("search", None, "staging", T + HOUR)
    )
    [incident] = grouped.open(finding("debug")).open(finding("rank")).incidents
    assert [found.field for found in as_alerted(incident).findings] == ["rank"]


@pytest.mark.parametrize("muted", ["search", "wrapper"])
def test_muting_either_a_wrapper_or_its_request_silences_their_incident(muted):
    grouped = Grouped().open(finding("rank"), related=("wrapper",))
    grouped.open(finding("b", tool="wrapper", kind="empty_rate"), related=("search",))
    [incident] = grouped.mute(Mute(muted, None, None, T + HOUR)).incidents
    assert (incident.resolved_at, as_alerted(incident)) == (None, None)


def test_muting_one_tool_of_a_host_leaves_the_others_unless_it_names_the_incident():
    grouped = Grouped().open(finding("a", **HOST)).open(finding("b", tool="fetch", **HOST))
    [incident] = grouped.mute(Mute("search", None, None, T + HOUR)).incidents
    assert as_alerted(incident).tools == ["fetch"]
    [incident] = grouped.mute(Mute("search", None, None, T + HOUR, incident.id)).incidents
    assert as_alerted(incident) is None


def test_shadow_mode_records_without_alerting():
    grouped = Grouped(detection={"shadow": True}, tools={"live": {"shadow": False}})
    [incident] = grouped.open(finding("rank", **HOST)).incidents
    assert (incident.shadow, incident.paged_at, as_alerted(incident)) == (True, T + 10, None)
    [incident] = grouped.open(finding("url", tool="live", **HOST)).incidents
    assert as_alerted(incident).tools == ["live"]


def test_environments_are_kept_apart_and_a_wrapper_joins_its_request():
    grouped = Grouped().open(finding("rank")).open(finding("a", environment="staging"))
    grouped.open(finding("b", tool="wrapper", kind="empty_rate"), related=("search",))
    assert [len(incident.findings) for incident in grouped.incidents] == [2, 1]
    assert "In `wrapper`, `b` broke" in grouped.incidents[0].story


@pytest.mark.parametrize(
    ("second", "facts", "incidents"),
    [
        ({"onset": T + 599}, {}, 1),
        ({"onset": T + 60, "detected_at": T + 2 * HOUR}, {}, 1),  # a quiet tool, found out late
        ({"onset": T + 5 * HOUR}, {"idle_since": T - HOUR}, 1),  # or not even called until then
        ({"onset": T + 5 * HOUR}, {"idle_since": T + HOUR}, 2),
        ({"onset": T + 601}, {}, 2),
        ({"host": "other.example"}, {}, 2),
        ({"host": None}, {}, 2),
        ({"environment": "staging"}, {}, 2),
    ],
)
def test_changes_that_begin_together_on_one_host_are_one_incident(second, facts, incidents):
    grouped = Grouped().open(finding("a", **HOST)).open(finding("b", tool="fetch", **HOST | second), **facts)
    assert len(grouped.incidents) == incidents


@pytest.mark.parametrize(
    ("tools", "minutes", "incidents"),
    [
        (("files/read", "files/write"), 10, 1),
        (("files/read", "files/write"), 0, 2),
        (("files/read", "notes/read"), 10, 2),
        (("workspace:/a/b", "workspace:/a/c"), 10, 2),
    ],
)
def test_a_stdio_server_has_no_host_and_is_known_by_its_name(tools, minutes, incidents):
    grouped = Grouped(alerts={"group_minutes": minutes})
    for tool in tools:
        grouped.open(finding(tool, tool=tool))
    assert len(grouped.incidents) == incidents
