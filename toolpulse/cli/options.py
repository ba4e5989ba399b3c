"""Options that many commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from toolpulse.config import Settings

DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", metavar="DIR", help="The data folder.", show_default="~/.toolpulse"),
]
ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="The settings file.", show_default="./toolpulse.toml"),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def settings_from(config: Path | None, data_dir: Path | None, **flags: Any) -> "Settings":
    from toolpulse.config import load_settings

    return load_settings(config, data_dir=data_dir, **flags)


def data_dir_from(config: Path | None, data_dir: Path | None) -> Path:
    from toolpulse.config.loading import load_data_dir

    return load_data_dir(config, data_dir)
