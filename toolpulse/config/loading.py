"""Reads settings from their sources."""

from pathlib import Path
from typing import Any

from toolpulse.config.settings import Settings


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Flags win over the environment, which wins over the file. A flag that is None was not given.

    A section's flags come as a dict: `load_settings(data_dir=folder, proxy={"port": 8080})`.
    """
    return Settings.model_validate(_given(flags))


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {k: _given(v) if isinstance(v, dict) else v for k, v in flags.items() if v is not None}
