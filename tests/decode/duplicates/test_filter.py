import itertools
import json
import random

import pytest

from toolpulse.calls import Call, Condition
from toolpulse.decode.duplicates import DuplicateFilter
from toolpulse.decode.duplicates import filter as limits

ids = itertools.count()


def call(source, time=100.0, duration_ms=500.0, tool="search", **fields):
    return Call(
        id=f"call-{next(ids)}", source=source, time=time, tool=tool, duration_ms=duration_ms, **fields
    )


def span(kind="execute_tool", **fields):
    return call("otlp", method=kind, **fields)


def history(time=101.0, **fields):
    return call("model_api", time, None, response=[], **fields)


def counted(*batches):
    duplicates = DuplicateFilter("default")
    return [item for batch in batches for item in duplicates.filter(batch, 0)] + duplicates.drain()


@pytest.mark.parametrize(
    ("richer", "poorer"),
    [
        (call("sdk", request={"q": "a", "n": 3}), call("proxy", 100.1, 300, request={"n": "3"})),
        (call("proxy"), span(time=99.9, duration_ms=700, response=[], environment="production")),
        (call("mcp", tool="docs/search", trace_id="t"), span("mcp_server", time=103, trace_id="t")),
        (span("mcp_client"), span("mcp_server", duration_ms=100)),
        (span("openinference", response=[]), span()),
        (call("mcp_stdio", tool="docs/search"), call("mcp", tool="docs/search")),
        (call("mcp_stdio", tool="docs/search", request={"q": "a"}), history(130, request={"q": "a"})),
        (history(), span()),
    ],
)
def test_duplicates_count_once_in_any_order(richer, poorer):
    assert counted([poorer, richer]) == counted([richer], [poorer]) == [richer]
    assert counted([poorer], [richer]) == [poorer]  # nothing said yet that a richer one would come


@pytest.mark.parametrize(
    "pair",
    [
        (call("sdk"), call("sdk")),
        (span(), span()),
        (call("sdk"), call("proxy", tool="vendor")),
        (call("sdk"), call("mcp", tool="docs/search")),
        (call("mcp", tool="docs/search"), span("mcp_client", tool="mail/search")),
        (call("sdk"), call("proxy", parent_id="another call")),
        (call("sdk"), call("proxy", probe=True)),
        (call("sdk"), span(time=102)),
        (call("sdk", trace_id="a"), span(trace_id="b")),
        (call("sdk", request={"q": "a"}), span(request={"q": "b"})),
        (call("sdk", environment="staging"), span(environment="production")),
        (call("sdk", 200), history()),
        (call("log"), call("har")),
    ],
)
def test_different_calls_stay_apart(pair):
    assert counted(pair) == list(pair)


def test_all_of_a_wrappers_requests_of_its_own_name_are_one_call():
    wrapper = call("sdk")
    assert counted([*(call("proxy", parent_id=wrapper.id) for _ in range(3)), wrapper]) == [wrapper]


def test_once_a_richer_source_is_known_a_poorer_record_waits_even_after_a_restart():
    duplicates = DuplicateFilter("default")
    duplicates.filter([call("sdk", 1), call("proxy", 1)], 0)
    duplicates = DuplicateFilter("default", json.loads(json.dumps(duplicates.dump())))
    alone, early, rich = call("proxy", 50), call("proxy", trace_id="t"), call("sdk")
    condition = Condition(time=1, tool="search", kind="removed")
    assert duplicates.filter([alone, condition, early], 0) == [condition]
    assert duplicates.filter([rich], 1) == [rich] and rich.trace_id == "t"
    assert duplicates.filter([], limits.WAIT_SECONDS) == [alone]


def test_a_waiting_call_is_counted_after_a_crash_though_its_bodies_are_not_saved():
    duplicates, waiting = (
        DuplicateFilter("default"),
        call("proxy", 50, request="raw", response="raw", url="https://raw"),
    )
    duplicates.filter([call("sdk", 1), waiting], 0)
    for _ in range(2):
        saved = json.dumps(duplicates.dump())
        assert "raw" not in saved
        duplicates = DuplicateFilter("default", json.loads(saved))
    [counted] = duplicates.filter([], 1)
    assert (counted.id, counted.time, counted.skipped) == (waiting.id, 50, "interrupted")
    assert duplicates.filter([], limits.WAIT_SECONDS) == []


def test_a_tool_with_one_source_never_waits():
    duplicates = DuplicateFilter("default")
    for each in (span(time=1, response=[]), span(time=2, error="gone"), span(time=3)):
        assert duplicates.filter([each], 0) == [each]


def test_a_resent_span_is_known_after_a_restart():
    duplicates, sent = DuplicateFilter("default"), span()
    assert duplicates.filter([sent, sent], 0) == [sent]
    assert DuplicateFilter("default", duplicates.dump()).filter([sent], 1) == []


@pytest.mark.parametrize("seed", range(5))
def test_overlapping_calls_seen_by_any_sources_are_each_counted_once(seed):
    chance, reports = random.Random(seed), []
    for number in range(300):
        time, facts = 100 + number / 20, {"request": {"q": number}}
        views = [
            call("sdk", time, **facts),
            call("proxy", time + 0.01, 480, **facts),
            span(time=time, response=[], **facts),
            history(time + 1, **facts),
        ]
        reports += chance.sample(views, chance.randint(1, 4))
    reports.sort(key=lambda report: report.time + chance.random() * 3)
    result = counted(*(reports[start : start + 7] for start in range(0, len(reports), 7)))
    assert sorted(item.request["q"] for item in result) == list(range(300))


def test_memory_is_bounded_and_no_call_is_lost_to_that(monkeypatch):
    for name in ("MOST_FINGERPRINTS", "MOST_WAITING", "MOST_NAMES", "MOST_SPAN_IDS"):
        monkeypatch.setattr(limits, name, 10)
    duplicates = DuplicateFilter("default")
    duplicates.filter([call("sdk", 1)], 0)
    assert len(duplicates.filter([span(time=100 + n) for n in range(100)], 0)) == 90
    assert len(duplicates.filter([call("sdk", tool=f"tool {n}") for n in range(100)], 0)) == 100
    assert (
        len(duplicates._by_age)
        == len(duplicates._names)
        == len(duplicates.dump()["spans"])
        == len(duplicates.drain())
        == 10
    )
