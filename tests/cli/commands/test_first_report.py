"""What a few calls show, with no baseline."""

import json
import re
import time

import httpx

from tests.support.commands import toolpulse
from tests.support.demo import rows
from tests.support.service import Run
from tests.support.service import toolpulse as in_a_process
from tests.support.upstream import Upstream
from tests.support.waiting import wait_for

OUTCOMES = {
    "down": lambda n: {"status": 500 if n else 200, "response": {"n": n}},
    "polite": lambda n: {"response": f"Error: no row {n}" if n % 3 == 0 else f"Row {n} holds {n * 7} items"},
    "barren": lambda n: {"response": {"hits": [] if n else [1]}},
    "fickle": lambda n: {"response": {"price": str(n) if n % 2 else n, "note": None if n % 2 else "x"}},
    "strict": lambda n: {"response": {"id": None if n == 4 else n}},
    "wordy": lambda n: {"response": "word " * 2000},
    "sound": lambda n: {"response": {"n": n}},
}
EXPECTED = [
    "down: 5 of 6 calls failed.",
    "polite: 2 of 6 calls failed, but were marked as successes.",
    "strict: 1 of 6 answers broke its schema, first at `id`.",
    "barren: 5 of 6 answers were empty.",
    "fickle: the type varies in `price`.",
    "wordy: its answers have about 10,000 characters each, and make 99.3% of all that tools return.",
]


def write_log(folder):
    calls = (
        {"time": time.time() - 600 + 60 * n, "tool": tool, "request": {"n": n}} | outcome(n)
        for n in range(6)
        for tool, outcome in OUTCOMES.items()
    )
    (folder / "calls.jsonl").write_text("\n".join(map(json.dumps, calls)))


def test_tools_lists_each_problem_worst_first_and_names_a_pin(tmp_path):
    write_log(tmp_path)
    (tmp_path / "id.json").write_text('{"properties": {"id": {"type": "integer"}}}')
    (settings := tmp_path / "toolpulse.toml").write_text(
        'data_dir = "data"\ntools.strict.contract = "id.json"'
    )
    toolpulse("replay", tmp_path / "calls.jsonl", "--config", settings)
    report = toolpulse("tools", "--config", settings).stdout.partition("Already wrong")[2]
    assert re.findall(r"(?m)^  (\w.*)$", report) == EXPECTED
    assert re.search("toolpulse baseline export (sound|wordy)", report)


def test_the_empty_overviews_replay_works_beside_run_which_then_carries_on(tmp_path):
    write_log(tmp_path)
    with Run(tmp_path) as run, run.client() as client, Upstream() as tool:

        def overview():
            return httpx.get(run.web_url, trust_env=False).text

        hint = re.search("<code>toolpulse (replay .*?)</code>", overview())[1]
        wait_for(lambda: (run.data_dir / "writer.lock").exists())
        done = in_a_process(*hint.split(), cwd=tmp_path, env={"TOOLPULSE_DATA_DIR": str(run.data_dir)})
        assert done.returncode == 0, done.stderr
        assert "5 of 6 calls failed" in overview()
        client.get(tool.url)
        wait_for(lambda: rows(run.data_dir, "SELECT count(*) FROM calls") == [(6 * len(OUTCOMES) + 1,)])
    assert "Traceback" not in run.output
