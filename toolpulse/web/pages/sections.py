"""Further sections of the incident page. A new one is a function, a template and a line in `SECTIONS`."""

from collections.abc import Callable, Mapping
from typing import Any, Final, NamedTuple

from toolpulse.config import Settings
from toolpulse.findings import Incident
from toolpulse.store.queries.reader import Reader
from toolpulse.web.pages import probe_section


class Section(NamedTuple):
    title: str
    template: str  # it sees what `load` returned as `data`, and `incident`
    load: Callable[[Reader, Incident, Settings], Mapping[str, Any] | None]  # None leaves the section out


SECTIONS: Final[list[Section]] = [Section("Probes", "incident/probes.html", probe_section.load)]
