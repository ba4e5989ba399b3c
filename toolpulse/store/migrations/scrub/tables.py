"""Rewrites the Parquet files that hold a secret. Every row and every count stays."""

import json
from collections.abc import Callable
from typing import Any, Final

import pyarrow as pa
import pyarrow.compute as pc

from toolpulse.paths import ANY_KEY, ITEM, Path
from toolpulse.redact import URL_REDACTED, redact, scrub_url
from toolpulse.redact.echoes import SHORTEST_UNMISTAKABLE, without
from toolpulse.store.migrations.scrub import records
from toolpulse.store.migrations.scrub.leaks import Leaks, ToolLeaks, path_of
from toolpulse.store.parquet import catalog
from toolpulse.store.parquet.files import NEVER_SHOWN, Files
from toolpulse.store.parquet.tables import TABLES

Rule = Callable[..., str | None]  # takes the tool's leaks, the column's text and then the further columns


def scrub(files: Files, leaks: Leaks) -> None:
    """New files are only staged, and the old ones hidden, so that the transaction decides on all of it."""
    for file in catalog.live(files.db):
        if file.table not in _RULES or (frame := files.read(file)) is None:
            continue
        scrubbed = frame
        for column, rule, further in _RULES[file.table]:
            scrubbed = _rewritten(scrubbed, leaks, column, rule, further)
        if scrubbed is not frame:
            staged = files.stage(TABLES[file.table], scrubbed)
            catalog.record(files.db, (new._replace(stored_at=file.stored_at) for new in staged))
            catalog.record(files.db, [file._replace(hidden_at=NEVER_SHOWN)])


def _rewritten(frame: pa.Table, leaks: Leaks, column: str, rule: Rule, further: tuple[str, ...]) -> pa.Table:
    """Applies the rule once for each distinct row. The same frame if nothing changes."""
    names = ["tool", column, *further]
    rows = frame.select(names).append_column("row", pa.array(range(frame.num_rows), pa.int32()))
    groups = (
        rows.filter(pc.is_valid(rows[column])).group_by(names, use_threads=False).aggregate([("row", "list")])
    )
    texts = None
    for group, (tool, text, *rest) in enumerate(
        zip(*(groups[name].to_pylist() for name in names), strict=True)
    ):
        if (new := rule(leaks.of(tool), text, *rest)) != text:
            texts = texts or frame[column].to_pylist()
            for row in groups["row_list"][group].as_py():
                texts[row] = new
    if texts is None:
        return frame
    return frame.set_column(frame.column_names.index(column), column, pa.array(texts, pa.string()))


def _url(leaks: ToolLeaks, url: str) -> str:
    telling = [secret for secret in leaks.secrets if len(secret) >= SHORTEST_UNMISTAKABLE and secret in url]
    return scrub_url(without(url, telling, URL_REDACTED))


def _example(leaks: ToolLeaks, text: str) -> str:
    old = json.loads(text)
    new = redact(without(old, leaks.secrets))
    return text if new == old else json.dumps(new, ensure_ascii=False, separators=(",", ":"))


def _outcome(leaks: ToolLeaks, outcome: str, side: str, name: str | None, aspect: str) -> str:
    if aspect != "value" or not leaks.values:
        return outcome
    return leaks.values.get((side, path_of(name)), {}).get(outcome, outcome)


def _schema_rule(side: str) -> Rule:
    def rule(leaks: ToolLeaks, text: str) -> str:
        if not leaks.data_keys:
            return text
        _fold_keys(schema := json.loads(text), leaks, side, ())
        return json.dumps(schema, sort_keys=True)

    return rule


def _fold_keys(schema: dict[str, Any], leaks: ToolLeaks, side: str, path: Path) -> None:
    for option in schema.get("anyOf", ()):
        _fold_keys(option, leaks, side, path)
    for keyword, segment in (("items", ITEM), ("additionalProperties", ANY_KEY)):
        if keyword in schema:
            _fold_keys(schema[keyword], leaks, side, (*path, segment))
    for key, member in list(schema.get("properties", {}).items()):
        _fold_keys(member, leaks, side, (*path, key))
        if (side, (*path, key)) in leaks.data_keys:
            schema.setdefault("additionalProperties", schema["properties"].pop(key))
            schema["required"] = [name for name in schema.get("required", ()) if name != key]
    for keyword in ("properties", "required"):
        if not schema.get(keyword, True):
            del schema[keyword]


def _checks(leaks: ToolLeaks, text: str) -> str:
    return records.scrubbed_json(text, Leaks({}))


# Outcomes come before their fields, since they are looked up by the field's old name.
_RULES: Final[dict[str, list[tuple[str, Rule, tuple[str, ...]]]]] = {
    "calls": [("url", _url, ()), ("error", ToolLeaks.error, ())],
    "examples": [("request", _example, ()), ("response", _example, ())],
    "outcomes": [
        ("outcome", _outcome, ("side", "field", "aspect")),
        ("field", lambda leaks, name, side: leaks.field_name(side, name), ("side",)),
    ],
    "windows": [(f"{side}_schema", _schema_rule(side), ()) for side in ("request", "response")],
    "probe_runs": [
        ("summary", lambda leaks, text: records.sentence(text, [leaks]), ()),
        ("answer", ToolLeaks.quotation, ()),
        ("checks", _checks, ()),
    ],
}
