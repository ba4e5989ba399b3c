"""Relations, from the listing to a pinned baseline and CI."""

import json

import pytest

from tests.support import relations as tools
from tests.support.commands import toolpulse
from tests.support.histories import after, before, run, write_log
from tests.support.relations import BREAKS_AT, history
from tests.support.sessions import only_finding
from toolpulse.errors import ToolPulseError

SETTINGS = 'data_dir = "data"\ndetection.baselines = "baselines"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relations")
    write_log(folder / "healthy.jsonl", before(history(tools.echo), BREAKS_AT))
    write_log(folder / "broken.jsonl", after(history(tools.echo), BREAKS_AT))
    (folder / "toolpulse.toml").write_text(SETTINGS)
    for words in (["replay", folder / "healthy.jsonl"], ["baseline", "export"]):
        assert toolpulse(*words, "--config", folder / "toolpulse.toml").exit_code == 0
    return folder


def test_schema_lists_what_was_learned(folder):
    shown = toolpulse("schema", "tool", "--config", folder / "toolpulse.toml").stdout
    assert "`for` equals the argument `day`" in shown and "echoes(for, day)" in shown
    listed = json.loads(toolpulse("schema", "tool", "--json", "--config", folder / "toolpulse.toml").stdout)
    assert "echoes(for, day)" in [relation["name"] for relation in listed["relations"]]


def test_check_fails_on_a_pinned_relation_unless_a_rule_lowers_it(folder):
    def check(name, settings="toolpulse.toml"):
        return toolpulse("check", folder / name, "--config", folder / settings)

    assert check("healthy.jsonl").exit_code == 0
    failed = check("broken.jsonl")
    assert (failed.exit_code, "`for` no longer equals the argument `day`" in failed.stdout) == (1, True)
    (folder / "lenient.toml").write_text(SETTINGS + '[tools.tool.relations]\n"echoes(for, day)" = "ignore"')
    assert check("broken.jsonl", "lenient.toml").exit_code == 0


def test_a_pinned_relation_is_watched_from_the_first_call(folder):
    bench = run(after(history(tools.echo), BREAKS_AT), detection={"baselines": folder / "baselines"})
    assert only_finding(bench).evidence["relation"] == "echoes(for, day)"


def test_config_check_refuses_a_name_that_is_no_relations(tmp_path):
    (tmp_path / "toolpulse.toml").write_text('[tools.tool.relations]\ndate = "ignore"')
    with pytest.raises(ToolPulseError, match="'date' is not the name of a relation"):
        toolpulse("config", "check", "--config", tmp_path / "toolpulse.toml")
