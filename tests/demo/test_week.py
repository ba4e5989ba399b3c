"""The simulated week, and the example in baselines/ that was made from it."""

import json

import pytest

from tests.support.programs import ROOT
from tests.support.service import toolpulse
from toolpulse.calls import DAY, HOUR
from toolpulse.config import Settings
from toolpulse.demo import search, week
from toolpulse.monitor.replay import replay

URL = f"https://search.example{search.PATH}"
MIDNIGHT = 1_780_012_800


@pytest.mark.parametrize("hour", [2, 14])
def test_the_week_is_healthy_whenever_it_ends(tmp_path, hour):
    until = MIDNIGHT + hour * HOUR
    week.write_week(log := tmp_path / "week.jsonl", URL, until)
    times = [json.loads(line)["time"] for line in log.read_text().splitlines()]
    assert until - 7 * DAY < times[0] < until - 6.9 * DAY and times[-1] < until
    settings = Settings(data_dir=tmp_path / "data", detection={"baselines": tmp_path})
    result = replay(settings, [log])
    assert (result.calls, result.counts, result.incidents) == (len(times), {}, [])


def test_the_example_baseline_and_contract_pass_the_search_until_it_breaks(tmp_path):
    def check(broken):
        calls = [
            {
                "time": MIDNIGHT + n * 60,
                "tool": search.TOOL,
                "session": f"s-{n}",
                "request": {"q": f"bees {n}"},
            }
            | {"response": search.search(f"bees {n}", broken=broken)}
            for n in range(30)
        ]
        (log := tmp_path / "calls.json").write_text(json.dumps(calls))
        return toolpulse(
            "check", log, "--config", ROOT / "baselines/example.toml", "--data-dir", tmp_path / "data"
        )

    healthy, broken = check(broken=False), check(broken=True)
    assert (healthy.returncode, broken.returncode) == (0, 1), healthy.stdout + healthy.stderr
    assert "results[*].rank" in broken.stdout
    assert "against its contract" in broken.stdout and "against its baseline" in broken.stdout
