"""Writes what the monitor has learned as files to review, commit and pin."""

import json
import re
import sqlite3
from collections import Counter
from contextlib import closing
from hashlib import blake2b
from pathlib import Path
from typing import Final

from toolpulse.baseline.pins import SIDES, Pin
from toolpulse.config import Settings
from toolpulse.errors import ToolPulseError
from toolpulse.incidents.policy import Policy
from toolpulse.monitor import checkpoint
from toolpulse.monitor.rules import PIN_SUFFIX, Rules
from toolpulse.store import state

LONGEST_STEM: Final = 100


def learned_pins(
    settings: Settings, tools: set[str] | None, environment: str | None, db: sqlite3.Connection | None = None
) -> list[Pin]:
    with closing(db or state.connect(settings.data_dir)) as db:
        db.execute("BEGIN")  # one view of the checkpoints, beside a running monitor
        rules = Rules(settings, Policy(settings.model_copy(update={"tools": {}})))
        chosen = [
            tool
            for tool in checkpoint.load_tools(db, rules)
            if (tools is None or tool.name in tools) and environment in (None, tool.environment)
        ]
    environments = Counter(tool.name for tool in chosen)
    # The one baseline of a tool holds in every environment, so that CI can check against production's.
    pins = [tool.learned_pin(tool.environment if environments[tool.name] > 1 else None) for tool in chosen]
    return [pin for pin in pins if pin]


def write_pin(pin: Pin, folder: Path) -> Path:
    file = folder / f"{_stem(pin)}{PIN_SUFFIX}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        partial = file.with_suffix(".partial")  # a running monitor must never read half of it
        partial.write_text(pin_text(pin), encoding="utf-8")
        partial.replace(file)
    except OSError as error:
        raise ToolPulseError(f"Cannot write {file}: {error.strerror}") from error
    return file


def pin_text(pin: Pin) -> str:
    """JSON with a line to each field, so that a diff shows which ones changed."""
    entries = []
    for key, value in pin.model_dump(exclude_defaults=True).items():
        text = _json(value)
        if key in SIDES:
            lines = ",\n".join(f"    {_json(name)}: {_json(field)}" for name, field in value.items())
            text = f"{{\n{lines}\n  }}"
        elif key == "relations":
            text = "[\n" + ",\n".join(f"    {_json(relation)}" for relation in value) + "\n  ]"
        entries.append(f"  {_json(key)}: {text}")
    return "{\n" + ",\n".join(entries) + "\n}\n"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _stem(pin: Pin) -> str:
    """The name if it suits a file, or else a safe likeness with a hash that keeps it distinct."""
    parts = []
    for name in filter(None, (pin.tool, pin.environment)):
        safe = re.sub(r"[^a-z0-9_-]+", "-", name.lower()).strip("-")[:LONGEST_STEM]
        parts.append(
            safe
            if safe == name
            else f"{safe}-{blake2b(name.encode(), digest_size=3).hexdigest()}".lstrip("-")
        )
    return ".".join(parts)
