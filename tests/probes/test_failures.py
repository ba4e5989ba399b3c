"""What an accepted or falsely raised failure keeps quiet, and what it doesn't."""

from contextlib import closing

import pytest

from tests.support.probing import agent_file, file_runs, in_turn, probe_of, run_probe, settings_in
from toolpulse.monitor import operations
from toolpulse.probes import review
from toolpulse.probes.failures import described, failure_after
from toolpulse.store.state import connect

NUMBER = {"number": {"about": "1.2M", "within": "5%"}}
SCHEMA = {"schema": {"required": ["arr", "name"]}}


@pytest.mark.parametrize(
    ("expect", "first", "then", "is_same"),
    [
        (NUMBER, "It is 1,296,000", "It is 1,310,000", True),
        (NUMBER, "It is 1,296,000", "It is 0", False),
        (NUMBER, "It is 1,296,000", "It is 1,104,000", False),
        (NUMBER, "It is 1,296,000", "It is 1,500,000", False),
        (NUMBER, "It is 1,296,000", "I don't know", False),
        (NUMBER, "It is 12 million", "It is 13 million", True),
        ({"contains": ["ARR", "dollars"]}, "The ARR is high", "Its ARR is low", True),
        ({"contains": ["ARR", "dollars"]}, "The ARR is high", "Sorry", False),
        (SCHEMA, {"arr": 1}, {"arr": 2}, True),
        (SCHEMA, {"arr": 1}, {"name": "Acme"}, False),
        (NUMBER, 404, 404, True),
        (NUMBER, 404, 400, False),
    ],
)
def test_one_way_of_failing_is_told_from_another(tmp_path, server, expect, first, then, is_same):
    content, failure, told = agent_file(server.url, expect), None, []
    for answer in (first, then):
        server.default = in_turn(answer)
        run = run_probe(tmp_path, content)
        assert run.outcome == "failed"
        told.append(described(failure := failure_after(probe_of(tmp_path, content), run, failure)))
    assert (told[0] == told[1]) == is_same


def test_a_false_mark_on_a_small_rise_does_not_hide_an_answer_of_zero(tmp_path, server):
    settings, content = settings_in(tmp_path), agent_file(server.url, NUMBER)

    def answer(text):
        server.default = in_turn(text)
        return file_runs(settings, (probe_of(tmp_path, content), run_probe(tmp_path, content)))

    [incident] = answer("It is 1,296,000")
    assert "8.0% above" in incident.title
    with closing(connect(settings.data_dir)) as db:
        shown = review.mark_false(db, incident, actor="ops", reason="It really rose")
        operations.accept(db, incident.id, actor="ops", shown=shown)
    assert [each.resolution for each in answer("It is 1,299,000")] == ["accepted"]
    _, again = answer("It is 0")
    assert (again.severity, again.resolved_at) == ("page", None)
    assert again.title.endswith("it is 0, 100.0% below")
