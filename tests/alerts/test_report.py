import pyarrow as pa
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from tests.support import stored
from tests.support.alerting import START, healed, incident
from toolpulse.alerts.report import report
from toolpulse.store.queries.reader import Reader
from toolpulse.store.sqlite import actions


def write_up(outbox, about, **options):
    with Reader(outbox.settings.data_dir) as reader:
        return report(reader, about, outbox.settings, **options)


@pytest.fixture
def history(tmp_path, outbox):
    def example(at, shape, response):
        return {
            "time": at,
            "tool": "search",
            "environment": "default",
            "shape_hash": shape,
            "response": response,
            "call_id": shape,
        }

    examples = [
        example(START - 900, "rare", '{"rank": null}'),
        example(START - 500, "usual", '{"rank": 1}'),
        example(START + 1, "usual", '{"rank": 2}'),
        example(START + 13, "changed", '{"rank": "1"}'),
    ]
    batches = [
        stored.calls(1, start=START - 900, shape_hash="rare", status=500),
        stored.calls(99, start=START - 500, shape_hash="usual", duration_ms=80.0),
        stored.calls(30, start=START, shape_hash="usual", duration_ms=90.0),
        stored.calls(10, start=START + 100, shape_hash="changed", duration_ms=90.0),
    ]
    with stored.open_store(tmp_path) as store:
        store.commit({"calls": pa.concat_tables(batches), "examples": stored.frame("examples", examples)})
    outbox.send(incident())
    actions.append(outbox.db, "mute", actor="oncall", tool="search", reason="asked", at=START + 60)


def test_a_post_mortem_has_the_change_the_traffic_the_examples_and_the_timeline(outbox, history):
    markdown = write_up(outbox, healed(incident()))
    for part in (
        "# `search`: `results[*].rank` changed from number to string\n",
        "- **State:** The tool is back to normal.\n",
        "- Share: 100% of 12 calls, against 0% before\n",
        "| Calls | 100 | 40 |\n| Errors | 1.0% | 0% |\n| Median latency | 80 ms | 90 ms |\n",
        'Before, at 2026-05-26 03:08:40 UTC:\n\n```json\n{\n  "rank": 1\n}\n```',
        'After, at 2026-05-26 03:17:13 UTC:\n\n```json\n{\n  "rank": "1"\n}\n```',
        "- 2026-05-26 03:18:00 UTC: Mute by oncall (asked).\n- 2026-05-26 04:17:13 UTC: Resolved.",
        "Trigger to pagerduty: delivered.",
        "```sql\nSELECT *\nFROM calls\n```",
    ):
        assert part in markdown


def test_a_vendor_gets_the_facts_and_nothing_of_the_team(outbox, history):
    markdown = write_up(outbox, incident(story="It hit researcher."), for_vendor=True)
    assert '"rank": "1"' in markdown
    for private in ("researcher", "4bf92f", "pagerduty", "oncall", "127.0.0.1", "SELECT"):
        assert private not in markdown


@pytest.mark.parametrize("ticks", ["", "`", "``", "` `` ", "```\n", "\\`"])
def test_text_from_tools_stays_text(outbox, ticks):
    text = f"{ticks}<img src=x>|![a](http://x.example)\n# *b*\x1b{ticks}<img src=y>`"
    evidence = {"baseline": {text: 1.0}, "observed": {"other": 1.0}}
    odd = {
        "summary": text,
        "field": text,
        "before": text,
        "after": text,
        "traces": [text],
        "evidence": evidence,
    }
    finding = replace(incident().findings[0], **odd)
    about = incident(
        text, id="a", title=text, story=text, sql=text, host=text, agents=[text], findings=[finding]
    )
    markdown = write_up(outbox, about)
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert [html.count(tag) for tag in ("<img", "<em>", "<h1>", "<a ", "<td>")] == [0, 0, 1, 1, 6]
    assert "\x1b" not in markdown


def test_a_changed_argument_is_shown_by_its_arguments(tmp_path, outbox):
    about = {"tool": "search", "environment": "default", "shape_hash": "a", "response": '{"fine": true}'}
    examples = [
        about | {"time": at, "call_id": str(at), "request": request}
        for at, request in ((START - 2000, '{"limit": 5}'), (START + 13, '{"limit": "5"}'))
    ]
    with stored.open_store(tmp_path) as store:
        store.commit({"examples": stored.frame("examples", examples)})
    argument = replace(incident().findings[0], side="request", field="limit")
    markdown = write_up(outbox, incident(findings=[argument]))
    assert [part in markdown for part in ('"limit": 5', '"limit": "5"', "fine")] == [True, True, False]
