import re

import pytest

from tests.support.probing import agent_file, probe_of, settings_in, write
from tests.support.programs import ROOT
from toolpulse.probes.definitions.document import MAX_FILE_BYTES
from toolpulse.probes.definitions.files import find_files
from toolpulse.probes.definitions.loading import load
from toolpulse.probes.definitions.model import Expect, Part

FILE = """\
agent: support
http:
  url: http://127.0.0.1:1/chat
  body: {message: "{{question}}"}
probes:
  - name: arr
    ask: What's the ARR of Café 4421?
    expect:
      contains: ARR
"""


def problem(folder, text):
    file = write(folder, text)
    loaded = load([file], settings_in(folder), {})
    assert not loaded.probes
    return loaded.problems[file].replace(str(file), "FILE")


def test_a_probe_runs_every_half_hour_unless_it_says_otherwise(tmp_path):
    assert probe_of(tmp_path, FILE).definition.every == 1800
    assert probe_of(tmp_path, "every: 2 hours\n" + FILE).definition.every == 7200
    assert probe_of(tmp_path, "every: 2 hours\n" + FILE + "    every: 90s\n").definition.every == 90


@pytest.mark.parametrize(
    "saved",
    [
        FILE.encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.replace("\n", "  \n\n").encode(),
        f"# Ours\n---\n{FILE.rstrip()}".encode(),
    ],
    ids=["bom", "utf-16", "crlf", "blank lines", "no last newline"],
)
def test_a_file_means_the_same_however_it_is_saved(tmp_path, saved):
    (file := tmp_path / "saved.yaml").write_bytes(saved)
    [probe] = load([file], settings_in(tmp_path)).checked()
    assert probe.definition == probe_of(tmp_path, FILE).definition


@pytest.mark.parametrize("word", ["no", "0421", "1.10", "12:30", "2026-01-02", "null"])
def test_words_stay_as_they_were_written(tmp_path, word):
    probe = probe_of(tmp_path, FILE.replace("contains: ARR", f"contains: {word}"))
    assert probe.definition.expect.contains == [word]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("contains:", "contians:", "9: `contians` is not known here; did you mean `contains`?"),
        ("      contains", "    contains", "9: `contains` is not known here; it belongs under `expect`"),
        ("      contains", "\tcontains", "9: not valid YAML"),
        ("contains: ARR", 'contains: "ARR', "9: not valid YAML"),
        ("contains: ARR", "contains: #1", "9: `contains` is empty"),
        ("contains: ARR", "contains: A\n      contains: B", "10: `contains` is given twice"),
        ("contains: ARR", "matches: (", "9: `matches` is not a regular expression"),
        ("contains: ARR", "number: {about: lots}", "9: `about` should be a number"),
        ("contains: ARR", "number: {about: 5, within: -1%}", "9: `within` should be a share"),
        ("contains: ARR", "faster_than: 5", "9: `faster_than` should be a length of time"),
        ("contains: ARR", "faster_than: 5m", "9: `faster_than` must be shorter"),
        ("contains: ARR", "schema: {type: words}", "9: `schema`"),
        ("contains: ARR", "schema: gone.json", "9: `schema`: cannot read"),
        ("contains: ARR", "baseline: support.yaml", "9: `baseline`"),
        ("contains: ARR", "judge: It is polite.", "9: `judge` needs a model"),
        ("contains: ARR", "contains: ${WORD}", "9: the environment variable WORD is not set"),
        ("contains: ARR", "", "8: `expect` needs at least one check"),
        ("What's", "Say: what's", "7: not valid YAML"),
        ('"{{question}}"', "{{question}}", "4: put quotes around text that starts with a brace"),
        ("{{question}}", "hello", "7: the question is never sent"),
        ("http://", "", "3: `url` should be a whole URL"),
        ("agent: support", "every: 1m", "6: this probe needs either an `agent` or a `tool`"),
        (FILE, "", "1: should name an `agent` or a `tool`"),
    ],
)
def test_a_mistake_is_named_with_its_file_and_line(tmp_path, right, wrong, said, newline):
    assert f"FILE:{said}" in problem(tmp_path, FILE.replace(right, wrong).replace("\n", newline))


def test_a_file_in_another_encoding_is_refused(tmp_path):
    (file := tmp_path / "old.yaml").write_bytes(FILE.encode("cp1252"))
    assert (
        load([file], settings_in(tmp_path))
        .problems[file]
        .endswith(":7: not plain text; save the file as UTF-8")
    )


def test_files_past_the_limits_are_refused(tmp_path):
    assert "at most 1 MiB" in problem(tmp_path, FILE + "#" * MAX_FILE_BYTES)
    assert "nested more than" in problem(tmp_path, "a: &a [*a]")
    assert "nested more than" in problem(tmp_path, "[" * 600)


def test_a_bad_file_leaves_the_others_loaded_and_a_name_is_used_once(tmp_path):
    files = [write(tmp_path, FILE, "a.yaml"), write(tmp_path, FILE, "b.yaml")]
    loaded = load(files, settings_in(tmp_path))
    assert [probe.name for probe in loaded.probes] == ["probe:support/arr"]
    assert loaded.problems == {files[1]: f"{files[1]}:6: a.yaml already has a probe of this name"}


def test_variables_come_from_the_environment_and_are_never_shown(tmp_path):
    content = agent_file(expect={"contains": ["${TOKEN}", "${UNSET:-usual}", "$${TOKEN}"]})
    probe = probe_of(tmp_path, content, TOKEN="open sesame\n")
    assert probe.definition.expect.contains == ["open sesame", "usual", "${TOKEN}"]
    assert "sesame" not in repr(probe)
    file = write(tmp_path, agent_file("${TOKEN}"))
    assert "sesame" not in load([file], settings_in(tmp_path), {"TOKEN": "open sesame"}).problems[file]


def test_folders_and_patterns_find_each_file_once(tmp_path):
    for name in ("a.yaml", "deep/b.YML", "deep/c.probe.yaml", "notes.txt", "..data/a.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [file.name for file in find_files([tmp_path, tmp_path / "a.yaml"])] == [
        "a.yaml",
        "b.YML",
        "c.probe.yaml",
    ]
    assert [file.name for file in find_files([tmp_path / "**/*.probe.yaml"])] == ["c.probe.yaml"]


def test_every_key_is_documented_and_every_documented_file_loads(tmp_path):
    page = (ROOT / "docs/probe-files.md").read_text(encoding="utf-8")
    parts = Part.__subclasses__()
    parts += [child for part in parts for child in part.__subclasses__()]
    keys = {field.alias or name for part in parts for name, field in part.model_fields.items()}
    assert Expect in parts
    assert {key for key in keys if f"`{key}`" not in page} == set()
    settings = settings_in(tmp_path, judge={"url": "http://127.0.0.1:1", "model": "m"})
    page += (ROOT / "docs/probes.md").read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    assert (ROOT / "examples/probes/support.yaml").read_text() in examples
    for example in examples:
        variables = dict.fromkeys(re.findall(r"\$\{(\w+)\}", example), "secret")
        assert load([write(tmp_path, example)], settings, variables).checked()


@pytest.mark.parametrize(
    ("written", "phrase"),
    [
        ("\u201cSorry, no\u201d", "Sorry, no"),
        ("[\u2018I don\u2019t know\u2019]", "I don\u2019t know"),
        ("\u201eleider\u201c", "leider"),
        ("\u201cARR\u201d is unknown", "\u201cARR\u201d is unknown"),
        ("as an AI  # a remark", "as an AI"),
        ('"sorry, ticket #4"', "sorry, ticket #4"),
    ],
)
def test_a_phrase_is_read_as_it_was_meant(tmp_path, written, phrase):
    probe = probe_of(tmp_path, f"{FILE}      never_contains: {written}\n")
    assert probe.definition.expect.never_contains == [phrase]


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("sorry, as an AI", "has a comma"),
        ("ticket #4421", "a # cuts"),
        ("[\u201cno, never\u201d]", "not closed"),
    ],
)
def test_a_phrase_that_would_be_misread_is_refused(tmp_path, written, cause):
    assert re.match(f"FILE:10: .*{cause}", problem(tmp_path, f"{FILE}      never_contains: {written}\n"))
