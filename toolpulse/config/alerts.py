"""Settings of alert channels."""

from toolpulse.config.section import Section


class AlertSettings(Section):
    """Where alerts go."""
