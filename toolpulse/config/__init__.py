"""Settings: pydantic models, filled from `toolpulse.toml`, the environment and flags."""

from toolpulse.config.loading import load_settings, settings_file
from toolpulse.config.settings import Settings

__all__ = ["Settings", "load_settings", "settings_file"]
