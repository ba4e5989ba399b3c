import pytest

from toolpulse.health.reading.silent_failures import changes_files, is_call_as_text

CALL = '{"name": "read", "arguments": {"path": "a.md"}}'


@pytest.mark.parametrize(
    "said",
    [
        CALL,
        f"I will read it.\n{CALL}",
        f"I will read it. {CALL}",
        f"```json\n{CALL}\n```",
        f"<tool_call>\n{CALL}\n</tool_call>",
        '{"type": "function", "function": {"name": "read", "arguments": "{}"}}',
        '{"arguments": {"path": "a.md"}, "name": "read"}',
        '<invoke name="read"><parameter name="path">a.md</parameter></invoke>',
        "<function=read><parameter=path>a.md",
        "[TOOL_CALLS] read",
        'read(path="a.md")',
        'Let me look.\n\nread({"path": "a.md"})',
    ],
)
def test_a_call_written_as_text(said):
    assert is_call_as_text(said)


@pytest.mark.parametrize(
    "said",
    [
        "I read the file, and called the tool twice.",
        "The model answers with `<tool_call>{...}` when it wants one.",
        f"A request looks like this:\n```json\n{CALL}\n```\nThe server then runs it.",
        '{"name": "Ada", "age": 36}',
        '{"name": "read", "parameters": {"type": "object"}}',
        'Change it to:\n```python\nconnect(host="db")\n```',
    ],
)
def test_talk_of_calls_is_not_one(said):
    assert not is_call_as_text(said)


@pytest.mark.parametrize(
    ("tool", "arguments", "changes"),
    [
        ("Write", {}, True),
        ("files/edit_file", {}, True),
        ("apply_patch", "*** Begin Patch", True),
        ("read", {"path": "a > b"}, False),
        ("Bash", {"command": "echo hi >> notes.md"}, True),
        ("Bash", {"command": "grep 'a > b' notes.md 2>/dev/null >&2"}, False),
        ("shell", {"command": ["bash", "-lc", "cd a && sed -i s/a/b/ c"]}, True),
        ("exec_command", {"cmd": "sed -n 1p c"}, False),
        ("exec", 'await tools.exec_command({cmd: "touch a"})', True),
    ],
)
def test_which_calls_change_files(tool, arguments, changes):
    assert changes_files(tool, arguments) == changes
