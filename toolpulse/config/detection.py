"""Settings of detection."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from toolpulse import paths
from toolpulse.calls import Severity
from toolpulse.config.section import Section
from toolpulse.shield import steps

Level = Literal["ignore", "notice", "warning", "page"]
FieldPath = Annotated[str, AfterValidator(paths.checked)]


class DetectionSettings(Section):
    """What is watched. A running monitor reloads this section and `[tools]` when the file changes."""

    shadow: bool = False
    """Record incidents, but send no alerts."""
    baselines: Path = Path("baselines")
    """The folder of pinned baselines, the files `*.baseline.json`."""
    max_tools: int = Field(default=1000, ge=1)
    """The most tools to watch, counting each environment apart. See
    [the tool cap](naming.md#the-tool-cap)."""
    max_fields: int = Field(default=1000, ge=1)
    """The most fields to learn of one tool. Further ones are counted."""


class ToolRule(Section):
    """How to treat one tool, or each that matches a pattern with `*`. Where several match, the later wins for
    each key, and the tool's exact name wins over all."""

    ignore: bool = False
    """Raise nothing for this tool. Its calls are still stored."""
    severity: Severity = "page"
    """The loudest that this tool's findings may be."""
    reads: list[FieldPath] | None = None
    """The fields of the answer that the agent reads. A change to any other field only warns."""
    fields: dict[FieldPath, Level] = {}
    """The level of any finding on a field or below it, such as `{"debug" = "ignore"}`."""
    kinds: dict[str, Level] = {}
    """The level of each kind of finding, such as `{latency = "page"}`."""
    relations: dict[str, Level] = {}
    """The level of each [relation](relations.md) by its name, such as `{"echoes(date, date)" = "page"}`."""
    shadow: bool | None = None
    """Overrides `detection.shadow`."""
    shape_only: bool = False
    """Store no examples and no URLs, and only hashes of enum values."""
    format: str | None = None
    """The [format](text.md#formats) of the answers, such as `csv`, in place of the learned one. With `text`,
    no fields are read from text."""
    shield: Literal["off", "repair", "block"] = "off"
    """What the [shield](shield.md) does by itself once an incident pages: `repair` gives agents the old shape
    where that is safe, and `block` also fails the answers that it cannot repair."""
    shield_rules: list[Annotated[str, AfterValidator(steps.checked)]] = []
    """[Rules of your own](shield.md#your-own-rules) for while the shield is up, such as
    `"multiply price by 0.01"`."""
    contract: Path | None = None
    """A JSON Schema file that each successful answer must meet."""
    request_contract: Path | None = None
    """A JSON Schema file that the arguments of each call must meet."""
    model: str | None = None
    """A pydantic model that each successful answer must meet, as `package.module:Name` or `file.py:Name`."""
