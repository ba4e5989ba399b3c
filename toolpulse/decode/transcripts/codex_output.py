"""Whether a Codex tool failed. Its results have no flag, so only their text can say."""

import re
from typing import Any, Final

from toolpulse.decode.content.bodies import read_text
from toolpulse.decode.transcripts.dialect import mapping, text_of
from toolpulse.decode.transcripts.events import Failure

TIMEOUT_EXIT_CODE: Final = 124

# Codex's own lines, above the command's output. An exit code further down is only something that was printed.
_BANNER = re.compile(
    r"""(?:(?:Chunk[ ]ID|Wall[ ]time|Exit[ ]code|Process[ ](?:exited|running)|Original[ ]token[ ]count
    |Total[ ]output[ ]lines|Script[ ](?:completed|failed|running|terminated))\b[^\n]*(?:\n|\Z))+
    (?:Output:[ \r]*\n?)?""",
    re.VERBOSE,
)
# Some releases put the command first, and it may have any number of lines.
_COMMAND = re.compile(r"Command: .*?\n(?=Chunk ID: |Wall time: |Process (?:exited|running) with )", re.DOTALL)
_EXIT_CODE = re.compile(r"^(?:Exit code:?|Process exited with code) (-?\d{1,10})\b", re.MULTILINE)
_FAILURE_TEXT = re.compile(
    r"""(?:apply_patch|exec_command|write_stdin|exec|shell|tool[ ]call|resources/\w+|collab[ ]\w+)
        (?:[ ]verification)?[ ](?:failed|error)\b
    |(?:exec[ ]command|patch)[ ]rejected|rejected[ ]by[ ]user|approval[ ]policy[ ]is[ ]
    |failed[ ](?:to|in[ ]sandbox)\b|unable[ ]to[ ]|unsupported[ ](?:custom[ ]tool[ ])?call|invalid[ ]patch
    |(?:execution[ ])?err(?:or)?:|sandbox[ ](?:error|denied)|command[ ]timed[ ]out
    |aborted(?:[ ]by[ ]user|\s*\Z)""",
    re.VERBOSE | re.IGNORECASE,
)
# What Codex says in a server's place. Whether the server's own answer is an error, only the event can tell.
_MCP_FAILURE = re.compile(r"tool call (?:error|failed)\b|user (?:cancelled|rejected) MCP tool call")


def read_output(output: Any) -> tuple[str, Failure | None]:
    """What the tool said, without Codex's banner, and its failure if there was one."""
    if isinstance(output, dict):
        if "content" not in output:
            return _read_object(output) or ("", None)
        said, failure = read_output(text_of(output["content"]))
        return said, failure or (Failure(said) if output.get("success") is False else None)
    said = text_of(output)
    if command := _COMMAND.match(said):
        said = said[command.end() :]
    if banner := _BANNER.match(said):
        return _read_bannered(banner[0], said[banner.end() :], output)
    if said.startswith("{") and (known := _read_object(mapping(read_text(said).value))):
        return known
    if (unwrapped := _mcp_text(said)) is not None:
        return unwrapped, Failure(unwrapped) if _MCP_FAILURE.match(unwrapped) else None
    return said, Failure(said) if _FAILURE_TEXT.match(said) or _MCP_FAILURE.match(said) else None


def exit_failure(code: Any, said: str) -> Failure | None:
    if type(code) is not int or code == 0:
        return None
    return Failure(said.strip() or f"Exit code {code}", "timeout" if code == TIMEOUT_EXIT_CODE else None)


def _read_bannered(banner: str, said: str, output: Any) -> tuple[str, Failure | None]:
    if code := _EXIT_CODE.search(banner):
        return said, exit_failure(int(code[1]), said)
    if banner.startswith("Script failed") or ("Output:" not in banner and _FAILURE_TEXT.match(said)):
        return said, Failure(said.strip() or "Script failed")
    if banner.startswith("Script"):
        # A script ends well even if its commands don't, and often prints their whole results.
        printed = [text_of([part]) for part in output[1:]] if isinstance(output, list) else []
        failures = (_printed_failure(each.strip()) for each in (said, *printed))
        return said, next(filter(None, failures), None)
    if "Process running" in banner:
        return said, None
    said = unwrapped if (unwrapped := _mcp_text(said)) is not None else said
    return said, Failure(said) if _MCP_FAILURE.match(said) else None


def _mcp_text(said: str) -> str | None:
    """The text in an MCP result's parts, which Codex hands to the model as JSON."""
    parts = read_text(said).value if said.startswith("[{") else None
    if isinstance(parts, list) and all(mapping(part).get("type") == "text" for part in parts):
        return text_of(parts) if all("text" in part for part in parts) else None
    return None


def _printed_failure(printed: str) -> Failure | None:
    banner = _BANNER.match(printed)
    if banner and (code := _EXIT_CODE.search(banner[0])):
        return exit_failure(int(code[1]), printed[banner.end() :])
    known = _read_object(mapping(read_text(printed).value))
    return known[1] if known else None


def _read_object(value: dict[str, Any]) -> tuple[str, Failure | None] | None:
    """None for JSON that is the tool's own answer."""
    if value.get("isError") is True:
        said = text_of(value.get("content"))
        return said, Failure(said)
    code = mapping(value.get("metadata")).get("exit_code", value.get("exit_code"))
    if "output" not in value or code is None:
        return None
    said = text_of(value["output"])
    return said, exit_failure(code, said)
