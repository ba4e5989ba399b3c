"""What raises no error: a tool call written out as text, and a run that changes no file."""

import re
from typing import Any, Final

from toolpulse.decode.transcripts.dialect import SHELL_TOOLS, mapping

WRITING_TOOLS: Final = frozenset(
    {"write", "edit", "multiedit", "notebookedit", "apply_patch", "write_file", "edit_file", "create_file"}
)
SCANNED_CHARACTERS: Final = 20_000

_CALL_MARKUP = re.compile(
    r"""<(?:\w+:)?(?:tool_call|tool_use|function_calls?)>\s*[<{\[\w]|<(?:\w+:)?invoke[ ]name=|<function=\w
    |<[|｜]\s?(?:tool[_▁]call|python_tag)|\[TOOL_CALLS?\]|\[Tool[ ]Call:[ ]|\bto=functions\.\w""",  # noqa: RUF001
    re.VERBOSE,
)
_CALL_JSON = re.compile(
    r"""\{\s*(?:"(?:type|id)"\s*:\s*"[^"]*"\s*,\s*){0,2}
    (?:"(?:name|tool|tool_name)"\s*:\s*"[\w./-]+"\s*,\s*"(?:arguments|parameters|args|input)"\s*:
        (?!\s*\{\s*"type"\s*:\s*"object")
    |"arguments"\s*:\s*\{[^{}]*+\}\s*,\s*"name"\s*:)""",
    re.VERBOSE,
)
_CALL_CODE = re.compile(r"""(?:functions\.)?[a-z_]\w*\((?:\s*\{\s*"?\w+"?\s*:|\w+\s*=\s*["']).*\);?""", re.S)
_CODE = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_ENDING_FENCE = re.compile(r"```(?:json|xml|tool\w*)?\n((?:(?!```).)*+)```\Z", re.DOTALL)
MAX_LEAD_IN: Final = 200

_QUOTED = re.compile(r"""'[^']*'|"(?:[^"\\]|\\.)*+\"""")
_WRITES = re.compile(
    r"""(?<![-=>&])>>?[ ]*(?!/dev/|[&=>\s])
    |(?:^|[;&|(\n])[ ]*(?:sudo[ ])?(?:tee|cp|mv|rm|touch|mkdir|ln|patch|rsync|apply_patch|Set-Content
        |(?:sed|perl)[ ](?:-\w+[ ])*-\w*i\w*|git[ ](?:commit|apply|merge|mv|rm))\b""",
    re.VERBOSE,
)


def is_call_as_text(said: str) -> bool:
    """Code that is quoted within an explanation is not one, but a message that is little else is."""
    said = said[:SCANNED_CHARACTERS].strip()
    lead_in, _, ending = said.rpartition("\n\n")
    if _CALL_CODE.fullmatch(said) or (len(lead_in) <= MAX_LEAD_IN and _CALL_CODE.fullmatch(ending)):
        return True
    if (fence := _ENDING_FENCE.search(said)) and fence.start() <= MAX_LEAD_IN:
        said = fence[1]
    else:
        said = _CODE.sub("", said)
    return bool(_CALL_MARKUP.search(said) or _CALL_JSON.search(said))


def changes_files(tool: str, arguments: Any) -> bool:
    """Whether a call, if it succeeds, writes a file. What a program writes unasked can't be seen."""
    name = tool.rpartition("/")[2].lower()
    if name not in SHELL_TOOLS:
        return name in WRITING_TOOLS
    if isinstance(arguments, str):  # a script, whose commands are its strings
        return "apply_patch" in arguments or any(
            _writes(quoted[1:-1]) for quoted in _QUOTED.findall(arguments[:SCANNED_CHARACTERS])
        )
    command = mapping(arguments).get("command") or mapping(arguments).get("cmd")
    if isinstance(command, list):
        command = command[-1] if "-c" in command or "-lc" in command else " ".join(map(str, command))
    return isinstance(command, str) and _writes(command)


def _writes(command: str) -> bool:
    return bool(_WRITES.search(_QUOTED.sub("x", command[:SCANNED_CHARACTERS])))
