"""Settings of the proxy."""

from toolpulse.config.section import Section


class ProxySettings(Section):
    """Where the proxy listens, and what it opens."""
