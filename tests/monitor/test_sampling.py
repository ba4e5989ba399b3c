from collections import Counter

from tests.support.demo import rows
from tests.support.faults import answered, counted, learn, settings_of
from tests.support.histories import steady
from tests.support.shipping import spool
from toolpulse.monitor import live, sampling
from toolpulse.monitor.monitor import open_monitor


def profiled(sampler, **calls_by_tool):
    calls = [
        c for tool, n in calls_by_tool.items() for c in steady(lambda *_: {}, days=n, every=86400, tool=tool)
    ]
    thinned = sampler.thin(calls)
    kept = Counter(call.tool for call in calls if call.skipped is None)
    assert kept.total() + thinned == len(calls)
    return kept


def test_only_a_lasting_backlog_is_sampled_and_the_busiest_tools_give_way(caplog):
    sampler, traffic = sampling.Sampler(), {"busy": 640, "middling": 100, "quiet": 3}
    for now in (0, sampling.BEHIND_AFTER):
        sampler.note(True, now)
        assert profiled(sampler, **traffic) == traffic
    sampler.note(True, sampling.BEHIND_AFTER + sampling.HALVES_EVERY)
    assert profiled(sampler, **traffic) == traffic | {"busy": 320}
    sampler.note(True, 3600)
    assert profiled(sampler, **traffic) == {"busy": 20, "middling": 20, "quiet": 3}
    sampler.note(False, 3601)
    assert profiled(sampler, **traffic) == traffic
    assert ["behind" in message for message in caplog.messages] == [True, False]


def test_a_monitor_that_samples_counts_every_call_and_still_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "BEHIND_AFTER", -3 * sampling.HALVES_EVERY)
    monkeypatch.setattr(live, "READ_BYTES", 30_000)
    learn(data_dir := tmp_path / "data", ["busy", "quiet"], calls=200)
    names = ["busy" if number % 50 else "quiet" for number in range(1000)]
    spool(
        data_dir,
        [answered(tool, broken=True, error="down" * (n % 100 == 1) or None) for n, tool in enumerate(names)],
    )
    with open_monitor(settings_of(data_dir), sends=False) as monitor:
        running = live.Live(monitor)
        while not running.step():
            pass
        monitor.commit()
    sampled = counted(data_dir, "bodies_skipped")["sampled"]
    assert sampled > 600
    assert rows(data_dir, "SELECT tool, count(*) FROM calls WHERE skipped = 'sampled' GROUP BY ALL") == [
        ("busy", sampled)
    ]
    totals = "SELECT tool, sum(calls), sum(errors) FROM windows GROUP BY ALL ORDER BY ALL"
    assert rows(data_dir, totals) == [("busy", 200 + 980, 10), ("quiet", 200 + 20, 0)]
    assert rows(data_dir, "SELECT tool FROM findings WHERE severity = 'page' ORDER BY ALL") == [
        ("busy",),
        ("quiet",),
    ]
