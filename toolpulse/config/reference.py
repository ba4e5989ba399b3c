"""Writes the settings page from the models: `python -m toolpulse.config.reference > docs/settings.md`."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Final, Literal, get_args, get_origin

from pydantic import BaseModel, SecretStr
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from toolpulse.config.annotations import choices, inside, model_of
from toolpulse.config.settings import Settings

COMMAND: Final = "python -m toolpulse.config.reference > docs/settings.md"
TYPE_NAMES: Final[dict[Any, str]] = {
    bool: "boolean",
    int: "integer",
    float: "number",
    Path: "path",
    SecretStr: "secret",
}
BOUNDS: Final = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}

INTRODUCTION: Final = f"""\
# Settings

<!-- Generated from the docstrings in toolpulse/config/ by `{COMMAND}`. -->

ToolPulse runs with no settings at all. A later source in this table wins over an earlier one.

| Source | Example | Notes |
|---|---|---|
| A TOML file | `port = 9000` under `[web]` | `--config FILE`, else `TOOLPULSE_CONFIG`, else \
`toolpulse.toml` in the working directory. UTF-8, up to 4 MiB. Relative paths start at the file's folder. |
| Variables | `TOOLPULSE_WEB__PORT=9000` | Two underscores lead into a section. Lists and tables are JSON. \
An empty variable is not set. Keep secrets here. |
| Flags | `--port 9000` | See each command's `--help`. |

`toolpulse config check` names each problem's source, key and fix, and never prints a value. An unknown key is
an error. A `TOOLPULSE_` variable that names no section is passed over, since Kubernetes and agents set such
variables too; `config check` warns of those that look like a slip.

## Top level
"""


def render() -> str:
    return INTRODUCTION + "\n".join(_section(Settings, "", {})) + "\n"


def _section(model: type[BaseModel], prefix: str, seen: dict[type[BaseModel], str]) -> Iterator[str]:
    rows, sections = [], []
    for name, field in model.model_fields.items():
        key = field.alias or name
        heading, section = _table(prefix + key, field.annotation)
        if section is None:
            rows.append(
                _row(key, _type(field.annotation) + _bounds(field), _default(field), field.description)
            )
        elif section in seen:
            rows.append(_row(key, "table", "", f"As `{seen[section]}`."))
        else:
            seen[section] = heading
            sections.append((heading, section, field.description))
    if rows:
        yield from ("", "| Key | Type | Default | Meaning |", "|---|---|---|---|", *rows)
    for heading, section, description in sections:
        words = [_line(text) for text in (section.__doc__, description) if text]
        yield from ("", f"{'###' if prefix else '##'} `{heading}`", "", " ".join(words))
        yield from _section(section, heading.strip("[]") + ".", seen)


def _table(key: str, annotation: Any) -> tuple[str, type[BaseModel] | None]:
    """The TOML heading of a key that holds settings of its own, and their model."""
    if model := model_of(annotation):
        return f"[{key}]", model
    if model := model_of(inside(annotation, 0)):
        return f"[[{key}]]", model
    return f"[{key}.NAME]", model_of(inside(annotation, "NAME"))


def _row(key: str, kind: str, default: str, meaning: str | None) -> str:
    cells = (f"`{key}`", kind, default, _line(meaning or ""))
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _line(text: str) -> str:
    return " ".join(inspect.cleandoc(text).split())


def _type(annotation: Any) -> str:
    names = []
    for choice in choices(annotation):
        if get_origin(choice) is Literal:
            names += [f"`{json.dumps(value)}`" for value in get_args(choice)]
        elif item := inside(choice, 0):
            names.append(f"list of {_type(item)}")
        elif item := inside(choice, "NAME"):
            names.append(f"table of {_type(item)}")
        elif choice is not type(None):
            names.append(TYPE_NAMES.get(choice, "text"))
    return " or ".join(dict.fromkeys(names))


def _bounds(field: FieldInfo) -> str:
    bounds = [(sign, getattr(rule, name, None)) for name, sign in BOUNDS.items() for rule in field.metadata]
    return "".join(f", {sign} {bound}" for sign, bound in bounds if bound is not None)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True, validated_data={})
    if isinstance(value, Path) and value.is_relative_to(Path.home()):
        value = "~" / value.relative_to(Path.home())
    value = to_jsonable_python(sorted(value) if isinstance(value, set | frozenset) else value)
    return "" if value in (None, [], {}) else f"`{json.dumps(value, ensure_ascii=False)}`"


if __name__ == "__main__":
    print(render(), end="")
