"""Settings of detection."""

from toolpulse.config.section import Section


class DetectionSettings(Section):
    """What is watched, and how loudly."""
