"""Loads what the user has said about tools: settings, pinned baselines and contracts."""

import importlib
import importlib.util
import json
import logging
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Final

import msgspec
from msgspec.structs import replace
from pydantic import ValidationError

from toolpulse.baseline.pins import Pin
from toolpulse.calls import UNKNOWN, Call, Side
from toolpulse.config import Settings
from toolpulse.contracts import Check, blames_a_mask, model_check, schema_check, why_vacuous
from toolpulse.decode.mcp import pins as listings
from toolpulse.decode.openapi.operations import Apis
from toolpulse.detect.phrases import listed
from toolpulse.detect.reach import KIND_OF
from toolpulse.errors import ToolPulseError
from toolpulse.findings import LearnedRelation, Reach
from toolpulse.incidents.policy import Policy
from toolpulse.kinds import KINDS
from toolpulse.profile.relations.registry import RELATION_KINDS
from toolpulse.readers.contracts import answer_breaches
from toolpulse.readers.learning import ToolFormat
from toolpulse.readers.registry import TITLES

PIN_SUFFIX: Final = ".baseline.json"
MAX_FILE_BYTES: Final = 16 * 2**20

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rules:
    settings: Settings
    policy: Policy
    pins: dict[tuple[str, str | None], Pin] = field(default_factory=dict)
    checks: dict[Path | str, Check] = field(default_factory=dict)
    # Contracts that constrain nothing. An earlier release took them, so they must not stop a monitor.
    refusals: list[str] = field(default_factory=list)
    schemas: dict[Path, Any] = field(default_factory=dict)  # of the contracts on answers

    def pin(self, tool: str, environment: str) -> Pin | None:
        return self.pins.get((tool, environment)) or self.pins.get((tool, None))

    def fix_format(self, tool: str, environment: str, learned: ToolFormat) -> None:
        """A pin's fields need the pin's format, so that wins over the setting."""
        if (pin := self.pin(tool, environment)) and pin.answer_format:
            learned.fix(pin.answer_format, pin.lists)
        else:
            learned.fix(self.policy.rule(tool).format)

    def in_force(self, tool: str) -> dict[str, Any]:
        """The tool's settings that differ from the defaults."""
        shadow = self.policy.is_shadow(tool) or None
        rule = self.policy.rule(tool).model_copy(update={"shadow": shadow})
        return rule.model_dump(mode="json", exclude_defaults=True)

    def contracts(self, tool: str) -> list[tuple[Side, Check]]:
        rule = self.policy.rule(tool)
        named: list[tuple[Side, Path | str | None]] = [("request", rule.request_contract)]
        named += [("response", rule.contract), ("response", rule.model)]
        return [(side, self.checks[source]) for side, source in named if source and source in self.checks]


def is_ignored(reach: Reach, rule: dict[str, Any]) -> bool:
    """Whether a tool's settings in force would drop the finding of that break."""
    return bool(rule.get("ignore")) or rule.get("kinds", {}).get(KIND_OF.get(reach.change)) == "ignore"


def as_ruled(relation: LearnedRelation, rule: dict[str, Any]) -> LearnedRelation:
    """It is listed as ignored if a tool's settings in force would drop its finding."""
    level = rule.get("relations", {}).get(relation.name, rule.get("kinds", {}).get("relation"))
    return replace(relation, state="ignored") if rule.get("ignore") or level == "ignore" else relation


def load_rules(settings: Settings, *, strict: bool = False) -> Rules:
    """Raises ToolPulseError, naming the file and the place, if any of them is bad.

    A contract that constrains nothing is logged and left out, and raises only if `strict`.
    """
    rules = Rules(settings, Policy(settings))
    sources: dict[tuple[str, str | None], Path] = {}
    for file in pin_files(settings):
        pin = load_pin(file)
        if (other := sources.setdefault((pin.tool, pin.environment), file)) != file:
            raise ToolPulseError(f"{file}: {other.name} pins the same tool. Remove one of them.")
        rules.pins[pin.tool, pin.environment] = pin
    for file in sorted(settings.detection.baselines.glob("[!.]*.[jJ][sS][oO][nN]*")):
        if not file.name.endswith(PIN_SUFFIX) and _is_pin(file):
            log.warning("%s is not used: a pinned baseline's name ends in %s.", file, PIN_SUFFIX)
    for problem in unknown_kinds(settings):
        log.warning("%s", problem)
    folder = settings.source_file.parent if settings.source_file else Path()
    for tool, rule in settings.tools.items():
        if rule.format is not None and rule.format not in TITLES:
            raise ToolPulseError(f"tools.{tool}.format: {rule.format!r} is not one of: {', '.join(TITLES)}")
        for file in filter(None, (rule.contract, rule.request_contract)):
            check, refusal = load_schema(file)
            if refusal:
                rules.refusals.append(refusal)
            else:
                rules.checks[file] = check
        if rule.contract in rules.checks and rule.contract:
            rules.schemas[rule.contract] = _read_json(rule.contract)
        if rule.model:
            rules.checks[rule.model] = load_model(rule.model, folder)
    if strict and rules.refusals:
        raise ToolPulseError("\n".join(rules.refusals))
    for refusal in rules.refusals:
        log.error("%s. It is not used.", refusal)
    _check_declarations(settings)
    return rules


def _check_declarations(settings: Settings) -> None:
    """The decoder loads these for itself, and has no way to say what is wrong with them."""
    for api in Apis(settings.decode.openapi).all:
        if dead := api.dead_references:
            log.warning(
                "%s: %s is not in the file and is never fetched, so it allows anything.",
                api.rule.file,
                listed(dead),
            )
    servers: dict[str, Path] = {}
    for file in listings.pin_files(settings.detection.baselines):
        if (other := servers.setdefault(listings.load_pin(file).server, file)) != file:
            raise ToolPulseError(f"{file}: {other.name} pins the same server. Remove one of them.")


def unknown_kinds(settings: Settings) -> list[str]:
    """Rules that can never apply. They stop no monitor, since that would stop the proxy with it."""
    problems = []
    for tool, rule in settings.tools.items():
        for name in sorted(rule.kinds.keys() - KINDS.keys()):
            near = get_close_matches(name, KINDS, 1)
            hint = f"Did you mean {near[0]!r}?" if near else f"The kinds are: {', '.join(KINDS)}."
            problems.append(f"tools.{tool}.kinds: no finding has the kind {name!r}. {hint}")
        for name in sorted(rule.relations):
            if name.partition("(")[0] not in RELATION_KINDS or not name.endswith(")"):
                problems.append(
                    f"tools.{tool}.relations: {name!r} is not the name of a relation. "
                    "`toolpulse schema TOOL` lists the names, such as 'echoes(date, date)'."
                )
    return problems


def _is_pin(file: Path) -> bool:
    try:
        content = _read_json(file)
    except ToolPulseError:
        return False
    return isinstance(content, dict) and "toolpulse_baseline" in content


def rule_files(settings: Settings) -> list[Path]:
    """Those whose change calls for loading the rules again."""
    contracts = [file for rule in settings.tools.values() for file in (rule.contract, rule.request_contract)]
    return [
        *filter(None, [settings.source_file, *contracts]),
        *pin_files(settings),
        *listings.pin_files(settings.detection.baselines),
    ]


def pin_files(settings: Settings) -> list[Path]:
    return sorted(settings.detection.baselines.glob(f"*{PIN_SUFFIX}"))


def apply_contracts(contracts: list[tuple[Side, Check]], calls: Iterable[Call]) -> None:
    for call in calls if contracts else ():
        for side, check in contracts:
            body = getattr(call, side)
            if body is not UNKNOWN and (side == "request" or not call.failed):
                found = check(body) if side == "request" else answer_breaches(check, call)
                breaches = (msgspec.structs.replace(breach, side=side) for breach in found)
                call.breaches += tuple(breach for breach in breaches if not blames_a_mask(breach, call))


def load_pin(file: Path) -> Pin:
    try:
        return Pin.model_validate(_read_json(file))
    except ValidationError as error:
        problems = (f"{' > '.join(map(str, p['loc'])) or 'the top'}: {p['msg']}" for p in error.errors())
        raise ToolPulseError("\n".join(f"{file}: at {problem}" for problem in problems)) from None


def load_schema(file: Path) -> tuple[Check, str | None]:
    """The check, and why it is of no use if it isn't."""
    schema = _read_json(file)
    try:
        return schema_check(schema), (why := why_vacuous(schema)) and f"{file}: {why}"
    except ToolPulseError as error:
        raise ToolPulseError(f"{file}: {error}") from None


def load_model(reference: str, folder: Path) -> Check:
    """`package.module:Name`, or `file.py:Name` from `folder`."""
    source, _, name = reference.rpartition(":")
    if not source:
        raise ToolPulseError(f"{reference}: name a model as package.module:Name or file.py:Name")
    try:
        if spec := source.endswith(".py") and importlib.util.spec_from_file_location(source, folder / source):
            # Registered, since pydantic looks there for the names in annotations.
            module = sys.modules[source] = importlib.util.module_from_spec(spec)
            assert spec.loader is not None
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(source)
        return model_check(getattr(module, name))
    except Exception as error:  # the user's module can raise anything
        raise ToolPulseError(f"{reference}: cannot load the model: {type(error).__name__}: {error}") from None


def _read_json(file: Path) -> Any:
    try:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolPulseError(f"{file}: larger than {MAX_FILE_BYTES >> 20} MiB")
        return json.loads(file.read_bytes())
    except OSError as error:
        raise ToolPulseError(f"{file}: cannot read it: {error.strerror}") from None
    except json.JSONDecodeError as error:
        raise ToolPulseError(f"{file}: line {error.lineno}, column {error.colno}: {error.msg}") from None
    except (UnicodeDecodeError, RecursionError) as error:
        raise ToolPulseError(f"{file}: not readable as JSON: {error}") from None
