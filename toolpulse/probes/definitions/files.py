"""Finds probe files. The supervisor asks too, so this loads nothing heavy."""

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import Final

from toolpulse.config import Settings

SUFFIXES: Final = (".yaml", ".yml")
LOCK_FILE: Final = "probes.lock"
SMOKE_SET: Final = Path(__file__).with_name("smoke.yaml")


def configured_paths(settings: Settings) -> list[Path]:
    folder = settings.source_file.parent if settings.source_file else Path.cwd()
    return [folder / path for path in settings.probes.paths]


def find_files(paths: Iterable[Path]) -> list[Path]:
    found: dict[Path, Path] = {}
    for path in paths:
        pattern = f"{glob.escape(str(path))}/**/*" if path.is_dir() else str(path)
        # Unlike Path.glob, this passes over hidden folders, where a Kubernetes volume keeps second copies.
        matches = map(Path, sorted(glob.glob(pattern, recursive=True)))  # noqa: PTH207
        files = (
            [path] if path.is_file() else [m for m in matches if m.suffix.lower() in SUFFIXES and m.is_file()]
        )
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def needs_scheduler(settings: Settings) -> bool:
    """It is also needed where it has run before, to end the incidents of probes that are gone."""
    has_run = (settings.data_dir / LOCK_FILE).exists()
    return settings.probes.scheduled and (has_run or bool(find_files(configured_paths(settings))))
