"""Gathers the guards' rules for a commit, and makes the book that capture follows out of what is
committed."""

import logging
import sqlite3
import time
from collections.abc import Iterable
from functools import partial

from toolpulse.config import Settings
from toolpulse.findings import Incident
from toolpulse.incidents.lifecycle import Subject
from toolpulse.monitor.changes import Changes
from toolpulse.monitor.commit import Write
from toolpulse.monitor.pipeline import Pipeline
from toolpulse.monitor.shielding.routes import routes_of
from toolpulse.shield import book
from toolpulse.store.sqlite import shield_rules
from toolpulse.store.sqlite.shield_rules import StoredRule

log = logging.getLogger(__name__)


class Rulebook:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._saved: dict[Subject, StoredRule] | None = None
        for tool in pipeline.tools.values():  # before any time passes, which would adopt what is shielded
            tool.guard.review()

    @property
    def is_outdated(self) -> bool:
        """Every answer until the next commit would be judged by an old rule."""
        return self._current() != (self._saved or {})

    def refresh(self, changes: Changes) -> list[Write]:
        """Brings the findings in `changes` up to date, and returns the write that saves the rules."""
        for key, tool in self._pipeline.tools.items():
            if not tool.guard.is_idle and (key in changes.tools or self._saved is None):
                changes.add(Changes(counts=tool.guard.review(), tools={key}))
        changes.add(self._pipeline.refresh(sorted(changes.tools)))
        if joined := self._extend_switches(changes.incidents.values()):
            changes.add(joined)
            changes.add(self._pipeline.refresh(sorted(joined.tools)))
        saved, self._saved = self._saved, self._current()
        return [] if saved == self._saved else [partial(shield_rules.replace, rules=self._saved)]

    def _current(self) -> dict[Subject, StoredRule]:
        return {
            key: StoredRule(dict(tool.guard.rule), tool.usage.guard.has_numbered_ids)
            for key, tool in self._pipeline.tools.items()
            if tool.guard.rule
        }

    def _extend_switches(self, incidents: Iterable[Incident]) -> Changes:
        """What a person chose for an incident holds for the findings that join it later."""
        changes = Changes()
        for incident in (each for each in incidents if each.resolved_at is None):
            chosen = next((f.shield for f in incident.findings if f.shield and f.shield.switch), None)
            later = [f for f in incident.open_findings if f.shield and not f.shield.switch]
            for finding in later:
                tool = self._pipeline.tools.get((finding.tool, finding.environment))
                if tool and chosen and chosen.switch:
                    own_rules = chosen.own_rules if finding.tool == incident.tool else []
                    counts = tool.guard.switch([finding.id], chosen.switch, own_rules)
                    changes.add(Changes(counts=counts, tools={tool.key}))
        return changes


def compose(db: sqlite3.Connection, settings: Settings) -> bytes:
    stored = shield_rules.load(db)
    names = shield_rules.tool_names(db) if stored else []
    rules = [
        rule | {"routes": routes_of(rule["tool"], settings.decode.tools, names, has_numbered_ids)}
        for rule, has_numbered_ids in stored
    ]
    return book.encode(rules, time.time())


def publish(db: sqlite3.Connection, settings: Settings) -> None:
    """Capture on this machine follows the file, and senders are given it."""
    try:
        book.write(settings.data_dir, compose(db, settings))
    except (OSError, sqlite3.OperationalError) as error:
        log.warning("Cannot publish the shield's rules: %s.", error)
