"""Reads YAML as text that remembers its lines, so that `no` stays a word and `0421` keeps its zero."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Final

import yaml

from toolpulse.errors import ToolPulseError

MAX_FILE_BYTES: Final = 2**20
MAX_VALUES: Final = 100_000  # aliases can multiply a small file
MAX_DEPTH: Final = 50
MERGE_KEY: Final = "<<"

Key = tuple[str | int, ...]

_VARIABLE: Final = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_TIGHT_COMMENT: Final = re.compile(r"[ \t]+#(\w)")
_CURLY_QUOTED: Final = re.compile(
    r"(?:[\u201c\u201e]|\u2018(?!.*\u2019\W))([^\u201c\u201d]*?)([\u201c\u201d\u2019]?)", re.DOTALL
)
_JSON_SCALAR: Final = re.compile(r"true|false|null|-?(?:0|[1-9]\d{0,99})(?:\.\d+)?(?:[eE][-+]?\d{1,2})?")


class Unquoted(str):
    """Text that was written without quotes, and so may mean a number, true, false or null."""


def typed(value: Any) -> Any:
    """The JSON value that a part of a document stands for."""
    if isinstance(value, dict):
        return {key: typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [typed(item) for item in value]
    if isinstance(value, Unquoted):
        word = value.lower() if value.istitle() or value.isupper() else value or "null"
        return json.loads(word) if _JSON_SCALAR.fullmatch(word) else str(value)
    return value


class Document:
    def __init__(self, file: Path, variables: Mapping[str, str]) -> None:
        self.file = file
        self.secrets: dict[str, str] = {}  # the variables that it took, by name
        self._variables = variables
        self._lines: dict[Key, int] = {}
        root = self._compose()
        self.value = None if root is None else self._read(root, ())

    def problem(self, key: Key, message: str) -> str:
        """The message, behind the file and the line of as much of the key as is written."""
        lines = (self._lines.get(key[:length]) for length in range(len(key), -1, -1))
        return f"{self.file}:{next(filter(None, lines), 1)}: {message}"

    def _compose(self) -> yaml.Node | None:
        try:
            with self.file.open("rb") as stream:
                data = stream.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise ToolPulseError(f"{self.file}: a probe file may hold at most {MAX_FILE_BYTES >> 20} MiB")
            root: yaml.Node | None = yaml.compose(data, yaml.BaseLoader)
        except OSError as error:
            raise ToolPulseError(f"{self.file}: cannot read it: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            # An open quote is only noticed at the end of the file.
            mark = error.context_mark if "quoted" in (error.context or "") else error.problem_mark
            raise ToolPulseError(
                f"{self.file}:{mark.line + 1 if mark else 1}: not valid YAML: {error.problem}. "
                "Indent with spaces, and put quotes around text that holds a colon, a brace or a #."
            ) from None
        except yaml.reader.ReaderError as error:
            line = data.count(b"\n", 0, error.position) + 1
            raise ToolPulseError(f"{self.file}:{line}: not plain text; save the file as UTF-8") from None
        except RecursionError:
            raise ToolPulseError(f"{self.file}: nested more than {MAX_DEPTH} deep") from None
        return root

    def _read(self, node: yaml.Node, key: Key) -> Any:
        self._lines.setdefault(key, node.start_mark.line + 1)
        if len(self._lines) > MAX_VALUES or len(key) > MAX_DEPTH:
            raise self._refusal(
                node, f"more than {MAX_VALUES:,} values, or nested more than {MAX_DEPTH} deep"
            )
        if isinstance(node, yaml.SequenceNode):
            return [self._read(item, (*key, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.ScalarNode):
            written = node.value if node.style else self._as_meant(node)
            text = _VARIABLE.sub(lambda found: self._variable(found, node), written)
            return Unquoted(text) if not node.style and text == node.value else text
        values: dict[str, Any] = {}
        for name, item in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise self._refusal(name, 'put quotes around text that starts with a brace: "{{question}}"')
            if name.value in values:
                raise self._refusal(name, f"`{name.value}` is given twice; for several values, make a list")
            self._lines[*key, name.value] = name.start_mark.line + 1
            values[name.value] = self._read(item, (*key, name.value))
        return values.pop(MERGE_KEY) | values if isinstance(values.get(MERGE_KEY), dict) else values

    def _as_meant(self, node: yaml.ScalarNode) -> str:
        """Text without YAML's quotes may have a word processor's, or have lost its end to a comment."""
        text: str = node.value
        after = _TIGHT_COMMENT.match(node.end_mark.buffer or "", node.end_mark.pointer or 0)
        if text and after and (" " in text or after[1].isdigit()):
            raise self._refusal(
                node, "a # cuts this text short; put quotes around it, or a space after the #"
            )
        if quoted := _CURLY_QUOTED.fullmatch(text):
            if not quoted[2]:
                raise self._refusal(node, 'this curly quote is not closed; use straight ones: "like this"')
            return quoted[1]
        return text

    def _variable(self, found: re.Match[str], node: yaml.Node) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if value := self._variables.get(
            name, ""
        ).strip():  # a secret read from a file often ends in a newline
            self.secrets[name] = value
            return value
        if default is None:
            raise self._refusal(node, f"the environment variable {name} is not set")
        return default

    def _refusal(self, node: yaml.Node, message: str) -> ToolPulseError:
        return ToolPulseError(f"{self.file}:{node.start_mark.line + 1}: {message}")
