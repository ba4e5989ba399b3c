"""Settings of the store."""

from toolpulse.config.section import Section


class StoreSettings(Section):
    """How long data is kept."""
