import json

import pytest

from tests.support.probing import agent_file, probe_of
from toolpulse.probes.checks.answer import check_answer

NEAR = {"about": "1.2M", "within": "5%"}
SCHEMA = {"type": "object", "required": ["arr"], "properties": {"arr": {"type": "number"}}}


def check(folder, expect, answer, seconds=1.0):
    [result] = check_answer(probe_of(folder, agent_file(expect=expect)), answer, seconds)
    return result


@pytest.mark.parametrize(
    ("expect", "good", "bad"),
    [
        ({"contains": "ARR"}, "The arr is high.", "We carry on."),
        ({"contains": "can't say"}, "I can\u2019t\nsay.", "I can say."),
        ({"contains": "more paper"}, {"todo": ["more\npaper"]}, {"todo": []}),
        ({"contains": "東京"}, "明日は東京です", "明日は大阪です"),
        ({"never_contains": "sorry"}, "Here it is.", "Sorry, no."),
        ({"matches": r"T-\d{4}\b"}, "See T-1234.", "See T-12."),
        ({"number": NEAR}, "Customer 4421: $1,260,000.", "Customer 4421: $1,260,001."),
        ({"number": NEAR}, "About 1.14 million", "About 1.13 million"),
        ({"number": NEAR}, "$1.2m", "It is high."),
        ({"number": {"about": 4400, "within": 50}}, "4421 has 4,390", "4421 has 90"),
        ({"number": NEAR | {"after": "now"}}, "Was 9, now 1.2M", "Was 1.2M, now 9"),
        ({"number": NEAR | {"at": "a[0].b"}}, {"a": [{"b": 1.2e6}]}, {"c": 1.2e6}),
        ({"number": {"about": -3.5}}, "It is -3.5", "It is 2-3.5"),
        ({"schema": SCHEMA}, {"arr": 1}, {"arr": "1"}),
        ({"schema": SCHEMA}, '```json\n{"arr": 1}\n```', "The ARR is 1."),
    ],
)
def test_a_check_tells_a_good_answer_from_a_bad_one(tmp_path, expect, good, bad):
    assert [check(tmp_path, expect, answer).verdict for answer in (good, bad)] == ["passed", "failed"]


def test_a_drifted_number_is_told_with_its_distance(tmp_path):
    result = check(tmp_path, {"number": NEAR}, "Customer 4421 has $1,296,000.")
    assert (result.expected, result.got) == ("a number within 5% of 1,200,000", "it is 1,296,000, 8.0% above")


def test_latency(tmp_path):
    assert [check(tmp_path, {"faster_than": "500ms"}, "", s).verdict for s in (0.5, 0.6)] == [
        "passed",
        "failed",
    ]


def test_a_schema_may_be_a_file_beside_the_probe(tmp_path):
    (tmp_path / "arr.json").write_text(json.dumps(SCHEMA), encoding="utf-8-sig")
    assert check(tmp_path, {"schema": "../arr.json"}, {}).got == "`arr` is missing"


def test_a_pinned_baseline_catches_a_new_type_and_a_lost_field(tmp_path):
    fields = {"arr": {"calls": 500, "types": {"number": 1}}, "name": {"calls": 500, "types": {"string": 1}}}
    fields["$"] = {"calls": 500, "types": {"object": 1}}
    pin = {"toolpulse_baseline": 1, "tool": "crm", "calls": 500, "response": fields}
    (tmp_path / "crm.json").write_text(json.dumps(pin))
    expect = {"baseline": "../crm.json"}
    assert check(tmp_path, expect, {"arr": 5, "name": "A"}).verdict == "passed"
    for answer in ({"arr": "5", "name": "A"}, {"name": "A"}):
        result = check(tmp_path, expect, answer)
        assert (result.verdict, result.got[:5]) == ("failed", "`arr`")
    for answer in ("Down for maintenance", [], None, {}):
        assert check(tmp_path, expect, answer).verdict == "failed", answer
