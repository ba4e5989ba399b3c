"""Settings of the spool."""

from pydantic import Field

from toolpulse.config.section import Section


class SpoolSettings(Section):
    """Bounds on the spool, where raw bodies wait for the monitor."""

    max_megabytes: int = Field(default=1024, ge=1)
    """The most that the spool holds. While it is full, new calls are dropped and counted."""
    max_age_hours: float = Field(default=24, gt=0)
    """While no monitor reads them, capture deletes records of this age and counts them as expired."""

    @property
    def max_bytes(self) -> int:
        return self.max_megabytes * 1024**2

    @property
    def max_age_seconds(self) -> float:
        return self.max_age_hours * 3600
