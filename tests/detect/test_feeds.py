"""In polled data the world changes all the time, which is not a change in the tool."""

import random
from datetime import UTC, datetime

import pytest

from benchmarks.simulation import START
from tests.support.histories import loud, run, steady
from toolpulse.calls import DAY, HOUR, MINUTE

CHANGE = START + 8 * DAY


def polled(answer, days=9.0, every=HOUR):
    return steady(answer, days=days, every=every, request={})


def outage(number):
    rng = random.Random(number)
    return {
        "id": f"OUT-{rng.getrandbits(40):x}",
        "region": rng.choice(["north", "south", "coast"]),
        "note": " ".join(rng.choices(["line", "down", "crew", "assigned", "pole"], k=rng.randint(6, 30))),
        "customers": round(rng.lognormvariate(4, 1)) + 1,
        "load": round(rng.uniform(5, 60), 2),
        "planned": number % 3 == 0,
        "crew": None if number % 4 == 0 else rng.randrange(1, 90),
    }


def outages(time, size=20):
    """One record joins every three hours, and the oldest leaves."""
    newest = int((time - START) // (3 * HOUR)) + 100
    return [outage(number) for number in range(newest - size, newest)]


def rewritten(field, change):
    def answer(_, time):
        return [
            record | {field: change(record[field])} if time >= CHANGE else record for record in outages(time)
        ]

    return polled(answer)


def exemptions(bench):
    return {finding.exemption for incident in bench.incidents("notice") for finding in incident.findings}


@pytest.mark.parametrize(
    ("field", "change", "kind", "severity", "words"),
    [
        ("customers", str, "type", "page", "from number to string"),
        ("note", lambda _: None, "type", "page", "to null"),
        ("customers", lambda n: n * 100, "distribution", "warning", "100× larger, as if its unit changed"),
        ("note", lambda text: text[:20], "distribution", "warning", "as if truncated"),
        ("crew", lambda _: None, "distribution", "warning", "is a number in 0% of calls (normally 100%)"),
        ("planned", lambda _: False, "distribution", "warning", "is true in 0% of calls"),
        ("region", str.upper, "enum", "warning", "changed spelling"),
        ("customers", lambda _: 0, "stuck", "warning", "stuck at one value"),
        ("load", round, "distribution", "warning", "is a whole number in 100% of calls"),
        ("load", lambda n: round(n * 100), "distribution", "warning", "100× larger, as if its unit changed"),
    ],
)
def test_a_change_to_every_record_at_once_is_told(field, change, kind, severity, words):
    [incident] = run(rewritten(field, change)).incidents()
    assert loud(incident)[0] == (kind, f"[*].{field}", severity)
    assert words in incident.title
    assert CHANGE <= incident.opened_at <= CHANGE + 6 * HOUR


def test_a_standing_list_that_is_cut_short_warns():
    [incident] = run(polled(lambda _, time: outages(time, 20 if time < CHANGE else 5))).incidents()
    assert incident.title == "the answer has fewer items (typically 4–5, normally 16–22)"


def test_a_storm_is_no_change_of_unit_but_a_leap_is():
    rng, level = random.Random(3), [300.0]

    def answer(_, time):
        level[0] *= rng.lognormvariate(0, 0.1)
        storm = 2 ** min(max((time - CHANGE) / HOUR, 0), 10)
        return {"out": round(level[0] * storm), "as_of": int(time) * (1000 if time > CHANGE + DAY else 1)}

    [incident] = run(polled(answer, days=10)).incidents()
    assert loud(incident) == [("distribution", "as_of", "warning")]
    assert "1000× larger, as if its unit changed" in incident.title


@pytest.mark.parametrize(
    ("factor", "told"), [(lambda r: 1000, True), (lambda r: 1000 ** r["planned"], False)]
)
def test_short_lived_records_leap_only_if_the_small_values_go_too(factor, told):
    def answer(_, time):
        hour = int((time - START) // HOUR)
        records = [outage(number) for number in range(hour, hour + 3 + hour // 30 % 3)]
        return [r | {"customers": r["customers"] * factor(r)} if time >= CHANGE else r for r in records]

    found = [loud(incident) for incident in run(polled(answer)).incidents()]
    assert found == [[("distribution", "[*].customers", "warning")]] * told


def test_one_long_lived_record_is_neither_stuck_nor_a_shift():
    def answer(_, time):
        left = max(1, 20 - int(max(time - CHANGE, 0) // (3 * HOUR)))
        return outages(min(time, CHANGE))[:left]

    assert run(polled(answer, days=14)).incidents() == []


def test_a_list_that_runs_out_is_quiet_but_one_that_is_emptied_pages():
    def dwindling(_, time):
        return outages(min(time, CHANGE))[int(max(time - CHANGE, 0) // HOUR) :]

    bench = run(polled(dwindling, days=10))
    assert bench.incidents() == []
    assert "ran_out" in exemptions(bench)
    [incident] = run(polled(lambda _, time: outages(time) if time < CHANGE else [])).incidents()
    assert loud(incident)[0] == ("empty_rate", None, "page")


def test_a_null_in_the_only_record_of_a_changing_list_does_not_page():
    def answer(_, time):
        return outages(time, 1 + int(time // DAY % 3)) if time < CHANGE else [outage(1) | {"note": None}]

    [incident] = run(polled(answer)).incidents()
    assert loud(incident) == [("type", "[*].note", "warning")]


def test_blanks_in_a_minority_of_many_records_only_warn():
    def answer(_, time):
        return [r | {"note": None} if time >= CHANGE and r["planned"] else r for r in outages(time, 60)]

    [incident] = run(polled(answer)).incidents()
    assert loud(incident) == [("type", "[*].note", "warning")]


@pytest.mark.parametrize("own", [{"region": "hills"}, {"note": ""}, {"note": "4711"}])
def test_what_is_typed_into_the_only_record_of_a_changing_list_is_a_notice(own):
    def answer(_, time):
        return outages(time, 2 + int(time // DAY % 3)) if time < CHANGE else [outage(1) | own]

    bench = run(polled(answer))
    assert bench.incidents() == []
    assert "new_record" in exemptions(bench)


def test_a_field_that_leaves_the_only_record_of_a_changing_list_pages():
    def answer(_, time):
        records = outages(time, 1 + int(time // DAY % 3))
        return [{k: v for k, v in r.items() if k != "region" or time < CHANGE} for r in records]

    [incident] = run(polled(answer)).incidents()
    assert loud(incident) == [("missing", "[*].region", "page")]


def test_records_that_gather_in_one_place_are_no_shift():
    def answer(_, time):
        newest = int((CHANGE - START) // (3 * HOUR)) + 100
        arrived = {outage(number)["id"] for number in range(newest, newest + 40)}
        return [r | {"region": "coast"} if r["id"] in arrived else r for r in outages(time)]

    assert run(polled(answer, days=12)).incidents() == []


def test_the_one_number_of_a_long_list_is_not_its_unit():
    def answer(_, time):
        crews = 2 if time >= CHANGE else 20
        return [r | {"crew": None if n else crews} for n, r in enumerate(outages(time))]

    assert run(polled(answer)).incidents() == []


def test_a_new_record_with_a_name_of_its_own_is_a_notice():
    names = ["api", "web", "queue", "search", "billing"]
    bench = run(polled(lambda _, time: [{"name": name} for name in names[: 4 if time < CHANGE else 5]]))
    assert bench.incidents() == []
    assert exemptions(bench) == {"new_record"}


@pytest.mark.parametrize("request_of", [lambda n: {}, lambda n: {"id": n}], ids=["polled", "varied"])
@pytest.mark.parametrize("rare", [{"owner": None}, {"state": "suspended"}])
def test_what_healthy_traffic_showed_months_ago_is_no_news(rare, request_of):
    def history(spells):
        def answer(number, time):
            odd = any(0 <= time - START - day * DAY < 3 * DAY for day in spells) and number % 3 == 0
            return {"owner": "a", "state": "open"} | (rare if odd else {})

        calls = steady(answer, days=44, every=HOUR)
        for number, call in enumerate(calls):
            call.request = request_of(number)
        return calls

    assert run(history([0, 40])).incidents() == []
    assert len(run(history([40])).incidents()) == 1


def test_a_type_from_long_ago_that_takes_over_is_still_told():
    calls = steady(
        lambda n, _: {"id": str(n) if n >= 900 or (n < 100 and n % 5 == 0) else n}, days=39, every=HOUR
    )
    [incident] = run(calls).incidents()
    assert loud(incident) == [("type", "id", "warning")]


@pytest.mark.parametrize("layout", ["%B", "%b", "%B %Y"])
def test_the_turn_of_a_month_is_no_change(layout):
    start = datetime(2025, 4, 26, tzinfo=UTC).timestamp()
    calls = steady(
        lambda _, t: {"period": f"{datetime.fromtimestamp(t, UTC):{layout}}"}, days=7, every=1200, start=start
    )
    assert run(calls).incidents() == []


def test_gaps_between_long_sessions_are_no_silence_until_many_sessions_are_missed():
    rng, calls, start = random.Random(2), [], START
    while start < START + 12 * DAY:
        calls += steady(lambda n, _: {"n": n % 7}, days=20 * MINUTE / DAY, every=8, start=start, request={})
        start += 20 * MINUTE + rng.expovariate(1 / (6 * HOUR))
    calls += steady(lambda n, _: {"n": n % 7}, days=0.01, start=start + 7 * DAY, request={})
    [incident] = run(calls).incidents()
    assert loud(incident) == [("silence", None, "warning")]
    assert incident.opened_at > start


@pytest.mark.parametrize(("by_record", "severity"), [(True, "warning"), (False, "page")])
def test_a_format_that_comes_record_by_record_only_warns(by_record, severity):
    def answer(_, time):
        newest = int((time - START) // (5 * HOUR))
        made = (START + 5 * HOUR * n for n in range(newest - 1 - newest % 3 // 2, newest + 1))
        zones = {at: "" if (at if by_record else time) >= CHANGE else "Z" for at in made}
        return [
            {"id": at, "since": f"2020-01-01T{at // HOUR % 24:02.0f}:00:00{zone}"}
            for at, zone in zones.items()
        ]

    [incident] = run(polled(answer, days=10)).incidents()
    assert loud(incident) == [("format", "[*].since", severity)]
