import pytest

from toolpulse.decode.transcripts.events import Failure
from toolpulse.health.reading.error_classes import classify


@pytest.mark.parametrize(
    ("text", "error_class", "cause"),
    [
        ("ENOENT: no such file or directory, open '/a/timeout.md'", "ENOENT", "environment"),
        ("File does not exist. Did you mean notes.md?", "ENOENT", "environment"),
        ("Exit code 2\nls: cannot access 'x': No such file or directory", "ENOENT", "environment"),
        ("Traceback:\n" + "  a frame\n" * 5000 + "FileNotFoundError: 'a'", "ENOENT", "environment"),
        ("EACCES: permission denied, open '/etc/shadow'", "EACCES", "permission"),
        ("sh: ./run: Permission denied", "EACCES", "permission"),
        ("touch: a: Operation not permitted", "EACCES", "permission"),
        ("EISDIR: illegal operation on a directory, read", "EISDIR", "model"),
        ("cat: src: Is a directory", "EISDIR", "model"),
        ("Command timed out after 2m 0s", "timeout", "environment"),
        ("connect ETIMEDOUT 192.0.2.1:443", "timeout", "environment"),
        ("Tool web_browse not found", "tool_not_found", "model"),
        ("<tool_use_error>Error: No such tool available: Look</tool_use_error>", "tool_not_found", "model"),
        ("unsupported call: lookup", "tool_not_found", "model"),
        ("HTTP 502", "tool_error", "environment"),
        ("", "tool_error", "environment"),
        ("usage: fetch [--timeout SECONDS]", "tool_error", "environment"),
        ("String to replace not found in file.\nString: if code == 'ENOENT':", "tool_error", "model"),
        ("The user doesn't want to proceed with this tool use.", "tool_error", "permission"),
    ],
    ids=lambda value: value[:30],
)
def test_a_failure_gets_one_class_and_cause(text, error_class, cause):
    assert classify(Failure(text), {}, None)[:2] == (error_class, cause)


def test_what_the_format_says_outweighs_the_text():
    assert classify(Failure("cat: a: No such file", "timeout"), {}, None).error_class == "timeout"
    assert classify(Failure("no", "blocked"), {}, None).cause == "permission"


@pytest.mark.parametrize(
    ("text", "arguments", "path"),
    [
        ("ENOENT: no such file, open '/w/memory/a.md'", {"path": "other"}, "/w/memory/a.md"),
        ("File does not exist.", {"file_path": "memory/../notes/a.md"}, "/w/notes/a.md"),
        ("cat: memory/a.md: No such file or directory", {"command": "cat memory/a.md"}, "/w/memory/a.md"),
        ("File does not exist.", {"file_path": "C:\\w\\a.md"}, "C:/w/a.md"),
        ("File does not exist.", None, None),
    ],
)
def test_the_path_comes_from_the_message_or_the_arguments(text, arguments, path):
    assert classify(Failure(text), arguments, "/w").path == path
