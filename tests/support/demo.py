"""One run of `toolpulse demo` that all tests share, and the demo's parts for other end-to-end tests."""

import fcntl
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.service import toolpulse
from tests.support.upstream import Upstream
from toolpulse.calls import DAY
from toolpulse.config import Settings
from toolpulse.config.detection import DetectionSettings
from toolpulse.demo import search, week
from toolpulse.monitor.replay import replay
from toolpulse.store.queries.reader import Reader


class Demo(NamedTuple):
    data_dir: Path
    status: int
    stdout: str
    stderr: str
    stray_requests: list  # that reached the user's own proxy or alert channels


def shared_demo(tmp_path_factory):
    """It runs among a user's own settings, which it must ignore. Copy its data before changing any."""
    root = tmp_path_factory.getbasetemp()
    folder = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "shared-demo"
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (outcome := folder / "outcome.json").exists():
            outcome.write_text(json.dumps(_run_demo(folder)))
    return Demo(folder / "toolpulse-demo", *json.loads(outcome.read_text()))


def _run_demo(folder):
    (folder / "baselines").mkdir()
    (folder / "baselines/own.baseline.json").write_text("not even JSON")
    (folder / "toolpulse.toml").write_text("[detection]\nshadow = true\n")
    with Upstream() as own:
        variables = {
            "TOOLPULSE_DATA_DIR": str(folder / "real-data"),
            "TOOLPULSE_ALERTS__SLACK__URL": f"{own.url}/slack",
            "TOOLPULSE_ALERTS__PROXY": own.url,
            "TOOLPULSE_ENVIRONMENT": "production",
            "TOOLPULSE_RECORD": "0",
            "http_proxy": own.url,
            "ALL_PROXY": own.url,
            "NO_PROXY": "127.0.0.1,localhost",
        }
        done = toolpulse("demo", env=variables, cwd=folder)
    return done.returncode, done.stdout, done.stderr, [call.path for call in own.calls]


def learn_search(folder, url):
    """Gives `folder / "data"` a baseline for the demo's search. Two days are enough, and quicker."""
    log = folder / "week.jsonl"
    week.write_week(log, url, time.time())
    calls = map(json.loads, log.read_text().splitlines())
    recent = [call for call in calls if call["tool"] == search.TOOL and call["time"] > time.time() - 2 * DAY]
    log.write_text(json.dumps(recent))
    detection = DetectionSettings(baselines=folder / "baselines")
    return replay(Settings(data_dir=folder / "data", detection=detection), [log]).calls


def ask(client, url, number):
    """One search, in a session of its own."""
    labels = {
        "Tool": search.TOOL,
        "Agent": ("researcher", "support")[number % 2],
        "Session": f"live-{number}",
    }
    headers = {f"X-ToolPulse-{label}": value for label, value in labels.items()}
    return client.get(url, params={"q": f"kelp farms in Chile, part {number}"}, headers=headers)


def rows(data_dir, query):
    with Reader(data_dir) as reader:
        return reader.rows(query)
