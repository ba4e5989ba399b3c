"""Settings of decoding."""

from toolpulse.config.section import Section


class DecodeSettings(Section):
    """How traffic becomes named calls."""
