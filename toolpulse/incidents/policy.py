"""The user's say in how loud a finding is."""

from collections.abc import Container, Iterable
from fnmatch import fnmatchcase
from typing import Final

import msgspec

from toolpulse import paths
from toolpulse.calls import MINUTE, Severity
from toolpulse.config import Settings
from toolpulse.config.detection import Level, ToolRule
from toolpulse.findings import RANK, Finding
from toolpulse.kinds import kind_of

_LOUDNESS: Final[dict[Level, int]] = {"ignore": -1, "notice": 0, "warning": 1, "page": 2}


class Mute(msgspec.Struct, frozen=True):
    tool: str
    field: str | None
    environment: str | None
    expires_at: float
    incident: str | None = None  # whose other tools it covers too

    def covers(self, finding: Finding, incident: str, related: Container[str]) -> bool:
        """`related` are the finding's wrappers and requests in that incident, which show the same break."""
        if self.environment not in (None, finding.environment):
            return False
        if self.field is None:
            return self.tool == finding.tool or self.incident == incident or self.tool in related
        inside = all(paths.contains(paths.parse(self.field), path) for path in _paths(finding))
        return inside and (self.tool == finding.tool or self.incident == incident)


class Policy:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.group_seconds = settings, settings.alerts.group_minutes * MINUTE
        self._rules: dict[str, ToolRule] = {}

    def rule(self, tool: str) -> ToolRule:
        if tool not in self._rules:
            rules = self._settings.tools
            names = [name for name in rules if fnmatchcase(tool, name.replace("[", "[[]")) and name != tool]
            given: dict[str, object] = {}
            for name in [*names, tool] if tool in rules else names:
                given |= rules[name].model_dump(exclude_unset=True)
            if not given:
                return _NO_RULE
            self._rules[tool] = ToolRule.model_validate(given)
        return self._rules[tool]

    def is_shadow(self, tool: str) -> bool:
        shadow = self.rule(tool).shadow
        return self._settings.detection.shadow if shadow is None else shadow

    def severity(self, finding: Finding) -> Severity | None:
        """None for a finding that is to be ignored."""
        rule = self.rule(finding.tool)
        level = max((_level(rule, finding, path) for path in _paths(finding)), key=_LOUDNESS.__getitem__)
        return None if rule.ignore or level == "ignore" else min(level, rule.severity, key=RANK.__getitem__)


_NO_RULE: Final = ToolRule()


def _paths(finding: Finding) -> Iterable[paths.Path]:
    """A finding on a parent that gathers changes to several fields is about those fields."""
    gathered = finding.covers if "gathers" in finding.evidence else None
    for field in gathered or [finding.field or paths.WHOLE_BODY]:
        try:
            yield paths.parse(field)
        except ValueError:  # a condition may name its field in its own way
            yield (field,)


def _level(rule: ToolRule, finding: Finding, path: paths.Path) -> Level:
    if by_name := rule.relations.get(finding.evidence.get("relation", "")):
        return by_name
    enclosing = [(paths.parse(field), level) for field, level in rule.fields.items()]
    enclosing = [(outer, level) for outer, level in enclosing if paths.contains(outer, path)]
    if enclosing:
        level = max(enclosing, key=lambda entry: len(entry[0]))[1]
        return level if level == "ignore" or finding.kind != "new_field" else finding.severity
    level = rule.kinds.get(finding.kind, finding.severity)
    if level == "page" and rule.reads is not None and finding.side == "response" and path:
        read = [paths.parse(field) for field in rule.reads]
        touched = any(paths.contains(outer, path) or paths.contains(path, outer) for outer in read)
        return "page" if touched or kind_of(finding.kind).whole_answer else "warning"
    return level
