"""Seeded traffic goes through the real monitor, and each figure on the pages is worked out again in SQL.

The queries read only the view `calls`, which has a row for each call, and the pages mostly read the windows.
"""

import json
import random
import re
from collections import Counter
from datetime import UTC, datetime
from itertools import groupby
from statistics import mean

import pytest

from tests.support.markup import by_class, by_id, facts, page_of, table, text, texts
from tests.support.web import served
from toolpulse.calls import DAY, HOUR, MINUTE, WINDOW
from toolpulse.config import Settings
from toolpulse.monitor.replay import replay
from toolpulse.store.queries.reader import Reader
from toolpulse.web.pages.formats import clock, milliseconds
from toolpulse.web.pages.tool import RANGES
from toolpulse.wording import count, duration, number, percent

END = datetime(2026, 5, 26, 15, 37, tzinfo=UTC).timestamp()
SEARCH, STAGING = ("search", "default"), ("search", "staging")
LEDGER, WIKI, RARE, RETIRED = ((name, "default") for name in ("ledger", "wiki", "rare", "retired"))
SUBJECTS = [SEARCH, STAGING, LEDGER, WIKI, RARE, RETIRED]
BREAKS = {SEARCH: END - 3 * HOUR, LEDGER: END - 12 * HOUR}
UNITS = {"min": MINUTE, "h": HOUR, "hour": HOUR, "d": DAY}
RATES = {"Errors": "failed", "Empty answers": "empty", "Retries": "retry"}
SHARES = ", ".join(f"avg({column}::INT)" for column in RATES.values())


def draw(rng):
    def calls(subject, per_day, days, answer, until=END):
        time = until - days * DAY
        while (time := time + rng.expovariate(per_day / DAY)) < until:
            call = {"tool": subject[0], "environment": subject[1], "time": time, "status": 200}
            call |= {"agent": rng.choice(["scout", "support"]), "session": f"s{time // 1800}"}
            call |= {"request": {"query": f"tides {rng.getrandbits(32)}"}}
            call |= {"duration_ms": rng.uniform(300, 500)} if rng.random() < 0.5 else {}
            failed = {"status": 503, "response": {"error": "down"}}
            yield call | (failed if rng.random() < 0.03 else {"response": answer(time)})
            if rng.random() < 0.04:
                yield call | {"time": min(time + 2, until), "response": answer(time)}

    def results(time, subject=SEARCH):
        rank = str if time >= BREAKS.get(subject, END) else int
        found = range(0 if rng.random() < 0.05 else rng.randint(2, 6))
        return {"results": [{"rank": rank(n + 1), "score": rng.uniform(0.2, 0.9)} for n in found]}

    def entry(time):
        amount = (str if time >= BREAKS[LEDGER] else int)(rng.randint(100, 900))
        note = {"note": "x" * rng.randint(20, 60)} if rng.random() < 0.7 else {}
        newer = {"vat": rng.randint(5, 20)} if time > END - 2 * DAY else {}
        return {"year": 2026, "amount": amount, "balance": -rng.uniform(5, 50)} | note | newer

    def article(time):
        body = " ".join(
            rng.choice(["tide", "moon", "harbour", "current"]) for _ in range(rng.randint(40, 90))
        )
        return "No results found." if rng.random() < 0.15 else f"Title: Tides\nSummary: {body}"

    yield from calls(SEARCH, 300, 3, results)
    yield from calls(STAGING, 30, 2, lambda time: results(time, STAGING))
    yield from calls(LEDGER, 50, 9, entry)
    yield from calls(WIKI, 8, 33, article)
    yield from calls(RETIRED, 20, 1, lambda time: {"id": 7}, until=END - 2 * DAY)
    for n in range(5):
        yield {"tool": "rare", "time": END - 4 * n * MINUTE, "response": {"ok": True}}
    for n in range(60):
        yield {"tool": "search", "time": END - 1 - 5 * n * MINUTE, "status": 500, "probe": True}


class Site:
    def __init__(self, client, reader, traffic):
        self.client, self.reader, self.traffic = client, reader, traffic

    def tool(self, subject, hours):
        return page_of(self.client, "/tool", name=subject[0], environment=subject[1], hours=hours)

    def sql(self, columns, subject, since=0, until=2 * END, probes=False, rest=""):
        return self.reader.rows(
            f"SELECT {columns} FROM calls WHERE tool = '{subject[0]}' AND environment = '{subject[1]}' "
            f"AND probe = {probes} AND epoch(time) >= {since} AND epoch(time) < {until} {rest}"
        )

    def bodies(self, subject, since, until):
        return [
            call["response"]
            for call in self.traffic
            if (call["tool"], call.get("environment")) == subject
            and call["status"] == 200
            and since <= call["time"] < until
        ]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, traffic = (
        tmp_path_factory.mktemp("figures"),
        sorted(draw(random.Random(1)), key=lambda c: c["time"]),
    )
    lines = (call | {"time": datetime.fromtimestamp(call["time"], UTC).isoformat()} for call in traffic)
    (folder / "calls.jsonl").write_text("\n".join(map(json.dumps, lines)))
    replay(settings := Settings(data_dir=folder / "data"), [folder / "calls.jsonl"])
    with served(settings) as client, Reader(settings.data_dir) as reader:
        yield Site(client, reader, traffic)


def times(element):
    return [datetime.fromisoformat(each.get("datetime")).timestamp() for each in element.iter("time")]


def charts(page):
    """For each row's name: its note of the peak, and what each bar says by the time at which it starts."""
    found = {}
    for row in by_class(page, "chart-row"):
        if peak := texts(row[0], "faint"):
            tips = (text(tip).split(": ") for tip in row.iter("title"))
            bars = {
                datetime.strptime(f"2026 {at} +0000", "%Y %b %d %H:%M %z").timestamp(): v for at, v in tips
            }
            found[text(row[0]).removesuffix(peak[0])] = peak[0], bars
    return found


def check_rate_charts(site, page, subject):
    """Returns the time that the bars cover."""
    drawn = charts(page)
    [per] = (name for name in drawn if name.startswith("Calls per"))
    *amount, unit = per.split()[2:]
    step, starts = int(*amount or [1]) * UNITS[unit], list(drawn[per][1])
    since, until = starts[0], starts[-1] + step
    assert starts == list(range(int(since), int(until), step))
    start = f"floor((epoch(time) - {since}) / {step}) * {step} + {since}"
    rows = site.sql(
        f"{start}, count(*), {SHARES}, avg(duration_ms)", subject, since, until, rest="GROUP BY 1"
    )
    shown = [(per, count), *((name, percent) for name in RATES), ("Mean latency", milliseconds)]
    for column, (name, show) in enumerate(shown, start=1):
        values = dict.fromkeys(starts if name == per else (), 0)
        values |= {row[0]: row[column] for row in rows if row[column] is not None}
        peak = f"up to {show(max(values.values()))}" if any(values.values()) else "none"
        assert drawn.get(name, ("none", {})) == (peak, {at: show(v) for at, v in values.items()}), name
    return since, until


@pytest.mark.parametrize("hours", RANGES)
@pytest.mark.parametrize("subject", SUBJECTS, ids="-".join)
def test_a_tools_page(site, subject, hours):
    page = site.tool(subject, hours)
    [(calls_in_all, first, last)] = site.sql("count(*), min(epoch(time)), max(epoch(time))", subject)
    shown = facts(page)
    assert (shown["Calls in all"], shown["First call"], shown["Last call"]) == (
        count(calls_in_all),
        clock(first),
        clock(last),
    )

    since, until = times(by_id(page, "totals"))
    assert check_rate_charts(site, page, subject) == (since, until)
    end, slack = last if END - last > hours * HOUR else END, max(hours * HOUR / 40, WINDOW)
    assert 0 < until - end <= slack
    assert 0 <= max(end - hours * HOUR, min(first, end - HOUR)) - since < slack

    columns = f"count(*), count(duration_ms), avg(duration_ms), {SHARES}"
    [(calls, timed, latency, errors, empties, retries)] = site.sql(columns, subject, since, until)
    [(probed, failed)] = site.sql("count(*), count_if(failed)", subject, since, until, probes=True)
    daily, caption = calls * DAY / (until - since), text(by_id(page, "totals"))
    wanted = [
        count(calls),
        *([count(daily) if daily >= 10 else number(daily, 2)] * (until - since >= 2 * DAY)),
    ]
    wanted += [percent(share) for share in (errors, empties, retries) if calls]
    wanted += [milliseconds(latency).split()[0], *[count(timed)] * (timed < calls)] if timed else []
    wanted += [count(probed), count(failed)] if probed else []
    assert re.findall(r"\d[\d,.]*(?<![,.])%?", re.sub(r"from .* to \w+ \d+, [\d:]+", "", caption)) == wanted


def test_the_traffic_has_all_that_could_be_miscounted(site):
    assert "Probes made 60 more calls, of which 60 failed" in text(site.tool(SEARCH, 6))
    assert all(site.sql("count_if(failed), count_if(empty), count_if(retry)", SEARCH)[0])
    assert site.sql("count_if(empty)", WIKI)[0][0] > 10
    assert site.sql("count(duration_ms) / count(*)", SEARCH)[0][0] == pytest.approx(0.5, abs=0.1)
    assert site.client.get("/api/v1/tool?name=rare").json()["status"]["calls_per_day"] == 5


@pytest.mark.parametrize("hours", RANGES)
def test_a_tools_fields_and_their_history(site, hours):
    page = site.tool(LEDGER, hours)
    bodies = site.bodies(LEDGER, *times(by_id(page, "totals")))
    rows = {name: rest for name, *rest in table(by_class(page, "fields")[0])}
    assert rows.keys() == {"(the body)", "year", "amount", "balance", "note", "vat"}
    assert rows["year"][2] == "1,440 to 2,050" + ", such as 2026" * (hours >= 24)  # examples are kept daily
    for name in ("year", "amount", "balance", "note", "vat"):
        values, (types, present, usual) = [body[name] for body in bodies if name in body], rows[name]
        kinds = Counter("string" if isinstance(value, str) else "number" for value in values)
        listed = [f"{kind} {percent(calls / len(values))}" for kind, calls in kinds.most_common()]
        assert sorted(types.split(", ")) == sorted(listed if listed[1:] else kinds)
        assert present == percent(len(values) / len(bodies))
        if name != "amount":
            low, high = (float(n.replace(",", "")) for n in re.match(r"(\S+) to ([^\s]*\d)", usual).groups())
            sizes = [len(value) if name == "note" else value for value in values]
            assert sum(low <= size <= high for size in sizes) >= 0.9 * len(sizes)
            assert (high - low) < 1.5 * (max(sizes) - min(sizes)) + 0.5 * abs(sizes[0])

    change, *earlier = by_id(page, "history").iter("li")
    assert ["vat is new" in text(each) for each in earlier] == [True] * (hours > 48)
    assert "amount changed from number to string" in text(change)
    onset = min(
        c["time"]
        for c in site.traffic
        if c["tool"] == "ledger" and c["time"] >= BREAKS[LEDGER] and c["status"] == 200
    )
    assert times(change) == [pytest.approx(onset, abs=0.01)]


def test_the_overview(site):
    page = page_of(site.client, "/")
    [since] = times(by_id(page, "tools").find("h2"))
    assert 23 * HOUR <= END - since < 24 * HOUR
    rows = {name: rest for name, *rest in table(page)}
    assert len(rows) == len(SUBJECTS)
    for subject in SUBJECTS:
        [(calls, errors, empties)] = site.sql("count(*), avg(failed::INT), avg(empty::INT)", subject, since)
        [(last,)] = site.sql("max(epoch(time))", subject)
        [name] = (
            name
            for name in rows
            if name.startswith(subject[0]) and ("staging" in name) == (subject == STAGING)
        )
        shares = [percent(errors), percent(empties)] if calls else ["–", "–"]
        assert rows[name][1:] == [count(calls), *shares, clock(last)]
    [(opened,)] = site.reader.rows("SELECT count(*) FROM incidents WHERE resolved_at IS NULL")
    states = dict(site.reader.rows("SELECT state, count(*) FROM tools GROUP BY 1"))
    assert text(by_id(page, "counts")).startswith(
        f"{opened} open incidents {states['watching']} tools watched, {states['learning']} still learning"
    )


@pytest.mark.parametrize("subject", BREAKS, ids="-".join)
def test_an_incidents_page(site, subject):
    [(name, onset, detected)] = site.reader.rows(
        f"SELECT incident_id, epoch(onset), epoch(detected_at) FROM findings "
        f"WHERE kind = 'type' AND tool = '{subject[0]}'"
    )
    page = page_of(site.client, f"/incidents/{name}")
    since, _ = check_rate_charts(site, page, subject)
    assert since < onset
    [(_, bars)] = (row for title, row in charts(page).items() if title.endswith(" is string"))
    answered = site.sql("epoch(time)", subject, since, rest="AND NOT (failed OR empty)")
    by_bar = groupby(sorted(time for (time,) in answered), lambda time: max(at for at in bars if at <= time))
    assert bars == {at: percent(mean(time >= onset - 0.001 for time in group)) for at, group in by_bar}
    shown = facts(page)
    assert shown["Began"] == clock(onset, "%b %d, %H:%M:%S UTC")
    assert (shown["Detected after"], shown["Going on for"]) == (
        duration(detected - onset),
        duration(END - onset),
    )
    # A finding counts the calls that had its field, less the retries that got the same shape again.
    is_news = (
        "NOT retry OR shape_hash IS DISTINCT FROM lag(shape_hash) OVER (PARTITION BY agent ORDER BY time)"
    )
    telling = site.sql(f"NOT (failed OR empty) AND ({is_news})", subject, onset - 0.001).count((True,))
    assert shown["Calls affected"] == f"100% of {telling}"

    columns, order = f"agent, count(*), count(DISTINCT session), {SHARES}", "GROUP BY 1 ORDER BY 2 DESC, 1"
    [(bad, sessions)] = site.sql(
        "count(*), count(DISTINCT session)", subject, onset - 0.001, rest="AND NOT (failed OR empty)"
    )
    assert re.search(
        rf"{bad} calls from .* in {sessions} sessions\. Of those, {bad} reached",
        text(by_id(page, "affected")),
    )
    assert table(by_class(page, "stacked")[1]) == [
        [f"{agent} hit", count(calls), count(sessions), *map(percent, rest)]
        for agent, calls, sessions, *rest in site.sql(columns, subject, onset - 0.001, rest=order)
    ]

    [heading] = (each for each in by_class(page, "heading") if text(each).startswith("Schema diff"))
    [start], window = times(heading), onset // WINDOW * WINDOW
    [(before,)], [(after,)] = (
        site.sql("count(*)", subject, window - 7 * DAY, window),
        site.sql("count(*)", subject, start),
    )
    assert f"{count(before)} calls of the week before, against {count(after)} from" in text(heading)
