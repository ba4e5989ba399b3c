"""Settings of the spool."""

from toolpulse.config.section import Section


class SpoolSettings(Section):
    """Bounds on the spool."""
