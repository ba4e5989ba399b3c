"""Settings of the store."""

from pydantic import Field

from toolpulse.config.section import Section


class StoreSettings(Section):
    """How long data is kept."""

    retention_days: float = Field(default=30, gt=0, allow_inf_nan=False)
    """Days to keep calls, statistics, examples and resolved incidents. They count from the later of a row's
    own time and when it was stored."""
