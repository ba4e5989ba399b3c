"""Gives each failure one class, one cause, and a topic that it shares with those that one fix would end."""

import posixpath
import re
from typing import Any, Final, Literal, NamedTuple

from toolpulse.decode.labels import error_text
from toolpulse.decode.transcripts.dialect import MAX_PATH, mapping
from toolpulse.decode.transcripts.events import Failure
from toolpulse.redact import excerpt

Cause = Literal["environment", "permission", "model"]

MODEL_CRASH: Final = "model_crash"
CAUSES: Final[dict[str, Cause]] = {
    "ENOENT": "environment",
    "EACCES": "permission",
    "EISDIR": "model",
    "timeout": "environment",
    "tool_not_found": "model",
    "tool_error": "environment",
    MODEL_CRASH: "model",
}
FILE_CLASSES: Final = ("ENOENT", "EACCES", "EISDIR")
PATH_ARGUMENTS: Final = ("path", "file_path", "filePath", "notebook_path", "dir_path")
# A command says what went wrong first or last. What lies between is its ordinary output.
FIRST_LINES: Final = 2
LAST_LINES: Final = 6
MAX_LINE: Final = 1000
MAX_TOPIC: Final = 80

_NO_SUCH_TOOL = re.compile(
    r"\btool \S+ (?:was |is )?not (?:found|available)|\btool not found|no such tool|unknown tool\b"
    r"|^unsupported (?:custom tool )?call",
    re.IGNORECASE,
)
# Codes first: the words may also be part of a file's name.
_SIGNS: Final = (
    *((code, re.compile(rf"\b{code}\b")) for code in FILE_CLASSES),
    ("tool_not_found", _NO_SUCH_TOOL),
    ("EISDIR", re.compile(r"is a directory|IsADirectoryError|illegal operation on a directory", re.I)),
    ("EACCES", re.compile(r"\bEPERM\b|permission denied|PermissionError|access is denied", re.I)),
    (
        "ENOENT",
        re.compile(
            r"no such file|FileNotFoundError|\b(?:file|path|directory) (?:does not exist|not found)"
            r"|cannot find (?:the )?(?:file|path)",
            re.I,
        ),
    ),
    (
        "timeout",
        re.compile(
            r"\btimed[ _]out\b|\bE(?:SOCKET)?TIMEDOUT\b|Timeout(?:Error|Expired)\b|deadline exceeded"
            r"|\btimeout (?:after|exceeded|of \d|\d+ ?m?s)"
            r"|(?:^|(?:request|connection|gateway|read|error:) )timeout\b",
            re.I,
        ),
    ),
)
# Sandboxes print this as a harmless warning too, so it counts only as a command's last word.
_NOT_PERMITTED = re.compile(r"operation not permitted", re.IGNORECASE)
_REFUSED = re.compile(
    r"\b(?:blocked|denied|forbidden|unauthori[sz]ed|rejected|declined|not allowed|approval|read-only file"
    r"|requested permissions?|doesn't want to|user cancelled)\b",
    re.IGNORECASE,
)
_MISTAKEN = re.compile(
    r"validation ?(?:error|failed)|verification failed|invalid (?:argument|param|input|patch)"
    r"|missing required|failed to parse|string to replace|could not find the exact text"
    r"|has not been read|modified since read|found \d+ occurrences|no changes (?:to make|made)"
    r"|exceeds maximum allowed|beyond end of file",
    re.IGNORECASE,
)
_BOILERPLATE = re.compile(r"(?:Error: )?\(?(?:Exit code:?|Command exited with code) -?\d+\)?|Script error:")
_TAG = re.compile(r"</?tool_use_error>")
_QUOTED_PATH = re.compile(r"""['"`‘]([^'"`’\n]*[/\\.][^'"`’\n]*)['"`’]""")  # noqa: RUF001
_BARE_PATH = re.compile(r"(?<![^\s])([^\s:]+): (?:no such file|permission denied|is a dir)", re.IGNORECASE)
_VARYING = re.compile(r"[0-9a-f-]*\d[0-9a-f-]*")


class Classification(NamedTuple):
    error_class: str
    cause: Cause
    message: str  # scrubbed
    path: str | None
    topic: str


def classify_crash(failure: Failure) -> Classification:
    message = error_text(failure.text) or "no reason given"
    return Classification(MODEL_CRASH, CAUSES[MODEL_CRASH], message, None, _likeness(message))


def classify(failure: Failure, arguments: Any, cwd: str | None) -> Classification:
    lines = _telling_lines(failure.text)
    error_class, line = _class_of(failure, lines)
    cause, message = CAUSES[error_class], error_text(line) or "no reason given"
    if error_class == "tool_error":
        if _MISTAKEN.search(lines[0]):
            cause = "model"
        elif failure.hint == "blocked" or _REFUSED.search(line):
            cause = "permission"
        return Classification(error_class, cause, message, None, _likeness(message))
    path = _path_in(line, arguments, cwd) if error_class in FILE_CLASSES else None
    return Classification(error_class, cause, message, path, posixpath.dirname(path) or "." if path else "")


def _telling_lines(text: str) -> list[str]:
    reach = (FIRST_LINES + LAST_LINES) * MAX_LINE
    first, last = text[:reach].splitlines(), text[-reach:].splitlines()[len(text) > reach :]
    first, last = ([kept for line in part if (kept := _tidied(line))] for part in (first, last))
    lines = list(dict.fromkeys(first[:FIRST_LINES] + last[-LAST_LINES:]))
    return lines or [text[:MAX_LINE].strip()]


def _tidied(line: str) -> str:
    line = _TAG.sub("", line[:MAX_LINE]).strip()
    return "" if _BOILERPLATE.fullmatch(line) else line


def _class_of(failure: Failure, lines: list[str]) -> tuple[str, str]:
    """The class, and the line that shows it."""
    if failure.hint == "timeout":
        return "timeout", next((line for line in lines if _SIGNS[-1][1].search(line)), "timed out")
    # A rejected edit or argument is quoted back, and may hold any words.
    candidates = lines[:1] if _MISTAKEN.search(lines[0]) else lines[::-1]
    for error_class, sign in _SIGNS:
        for line in candidates:
            if sign.search(line):
                return error_class, line
    if _NOT_PERMITTED.search(candidates[0]):
        return "EACCES", candidates[0]
    telling = (line for line in candidates if re.search(r"error|fail|fatal", line, re.IGNORECASE))
    return "tool_error", next(telling, lines[0])


def _path_in(line: str, arguments: Any, cwd: str | None) -> str | None:
    found = _BARE_PATH.search(line) if "'" not in line else _QUOTED_PATH.search(line)
    named = (mapping(arguments).get(key) for key in PATH_ARGUMENTS)
    path = next((each for each in named if isinstance(each, str) and each), None)
    if found and (path is None or found[1].startswith("/")):
        path = found[1]
    if path is None:
        return None
    path = path.replace("\\", "/")
    if cwd and not path.startswith("~") and path[1:2] != ":":
        path = posixpath.join(cwd.replace("\\", "/"), path)
    return excerpt(posixpath.normpath(path), MAX_PATH, keep_ids=True)


def _likeness(message: str) -> str:
    return _VARYING.sub("0", message)[:MAX_TOPIC]
