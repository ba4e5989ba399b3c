"""Metrics of the probes."""

from collections.abc import Iterator
from contextlib import closing
from typing import Final, get_args

from prometheus_client.core import Metric

from toolpulse.config import Settings
from toolpulse.probe_runs import Outcome
from toolpulse.probes.review import histories
from toolpulse.store.sqlite import probes
from toolpulse.store.state import connect
from toolpulse.web.series.families import counter, gauge, single

PROBE: Final = ("probe", "environment")


def probe_metrics(settings: Settings) -> Iterator[Metric]:
    with closing(connect(settings.data_dir)) as db:
        found = {(each.state.probe, each.state.environment): each for each in histories(db)}
        problems = probes.load_problems(db)
    totals = (
        ((*key, outcome), each.state.totals.get(outcome, 0))
        for key, each in found.items()
        for outcome in get_args(Outcome)
    )
    yield counter("probe_runs", "Runs of the probe, by outcome.", [*PROBE, "outcome"], totals)
    tokens = (((*key, side), n) for key, each in found.items() for side, n in each.state.judge_tokens.items())
    yield counter(
        "probe_judge_tokens", "Tokens that the judge read and wrote.", [*PROBE, "direction"], tokens
    )
    last = {key: each.runs[0] for key, each in found.items() if each.runs}
    durations = {key: run.duration_ms and run.duration_ms / 1000 for key, run in last.items()}
    for name, meaning, values in (
        ("passing", "1 if its last run passed.", {key: run.outcome == "passed" for key, run in last.items()}),
        ("duration_seconds", "How long its last answer took.", durations),
        ("last_run_timestamp_seconds", "When it last ran.", {key: run.time for key, run in last.items()}),
        ("next_run_timestamp_seconds", "When it is due.", {key: s.state.due for key, s in found.items()}),
        ("flakiness", "How often its verdict flips.", {key: s.flakiness for key, s in found.items()}),
        ("alarms", "Its stored incidents with a wrong answer.", {key: s.alarms for key, s in found.items()}),
        ("false_alarms", "Those that were marked false.", {key: s.false_alarms for key, s in found.items()}),
    ):
        rows = ((key, value) for key, value in values.items() if value is not None)
        yield gauge(f"probe_{name}", meaning, PROBE, rows, min if name == "passing" else max)
    yield single("probe_files_invalid", "Probe files that fail to load.", len(problems))
