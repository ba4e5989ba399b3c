"""Settings of the web server."""

from toolpulse.config.section import Section


class WebSettings(Section):
    """Where metrics and pages are served."""
