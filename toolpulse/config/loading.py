"""Reads settings from their sources: a file, then the environment, then flags."""

import difflib
import logging
import os
import tomllib
from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path
from typing import Any, Final

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from toolpulse.config.annotations import choices, inside, keys_of, model_of
from toolpulse.config.problems import Layer, explain
from toolpulse.config.settings import Settings
from toolpulse.errors import ToolPulseError

FILE_NAME: Final = "toolpulse.toml"
PREFIX: Final = "TOOLPULSE_"
FILE_VARIABLE: Final = f"{PREFIX}CONFIG"
NESTING: Final = "__"
MAX_FILE_BYTES: Final = 4 * 1024 * 1024

log = logging.getLogger(__name__)


class _Variables(Settings, BaseSettings):
    """Tells pydantic-settings which variables there are, and which of them hold JSON."""

    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter=NESTING)


def load_settings(file: Path | None = None, **flags: Any) -> Settings:
    """Flags win over the environment, which wins over the file. A flag that is None was not given.

    A section's flags come as a dict: `load_settings(data_dir=folder, proxy={"port": 8080})`.
    """
    return _load(settings_file(file), _anchored(_given(flags), Settings, Path()))


def load_data_dir(file: Path | None, flag: Path | None) -> Path:
    """Only the data folder, so that a mistake in another setting doesn't stop on-call in an incident."""
    try:
        return load_settings(file, data_dir=flag).data_dir
    except ToolPulseError as error:
        if not (given := flag or os.environ.get(f"{PREFIX}DATA_DIR")):
            found = settings_file(file)
            given = _file_layer(found).values.get("data_dir") if found else None
        if not isinstance(given, str | Path | None):
            raise
        log.warning("%s\nThis command needs only the data folder, and goes on.", error)
        return Path(given).expanduser().absolute() if given else Settings().data_dir


def settings_file(file: Path | None = None) -> Path | None:
    """The file that was given, or that TOOLPULSE_CONFIG names, or that lies in the working directory."""
    if named := file or os.environ.get(FILE_VARIABLE):
        return Path(named).expanduser().absolute()
    return Path(FILE_NAME).absolute() if Path(FILE_NAME).exists() else None


def stray_variables() -> list[str]:
    """Warnings about variables that look meant for a setting, but that loading passes over."""
    known = [key.upper() for key in keys_of(Settings)]
    warnings = []
    for name in sorted(name for name in os.environ if name.startswith(PREFIX)):
        head, nesting, rest = name.removeprefix(PREFIX).partition(NESTING)
        if head in known:
            continue
        close = difflib.get_close_matches(head, known, n=1, cutoff=0.8)
        section, _, key = head.partition("_")
        if inside(inside(Settings, section.lower()), key.lower()) is not None:
            warnings.append(
                f"{name} is ignored; did you mean {PREFIX}{section}{NESTING}{key}{nesting}{rest}?"
            )
        elif close:
            warnings.append(f"{name} is ignored; did you mean {PREFIX}{close[0]}{nesting}{rest}?")
        elif nesting:
            warnings.append(f"{name} is ignored: there is no section named {head.lower()}")
    return warnings


def _load(file: Path | None, flags: dict[str, Any]) -> Settings:
    layers = [*([_file_layer(file)] if file else []), *_variable_layers(), Layer("command line", flags)]
    try:
        settings = Settings.model_validate(reduce(_merged, (layer.values for layer in layers)))
    except ValidationError as error:
        raise ToolPulseError(explain(error, layers)) from None  # the cause quotes values
    settings._source_file = file
    settings._reload = partial(_load, file, flags)
    return settings


def _file_layer(file: Path) -> Layer:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ToolPulseError(f"{file}: a settings file may hold at most {MAX_FILE_BYTES >> 20} MiB")
        values = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ToolPulseError(f"{file}: cannot read the settings file: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ToolPulseError(f"{file}: line {line} is not UTF-8; save the file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ToolPulseError(f"{file}: not valid TOML: {error}") from None
    return Layer(str(file), _anchored(values, Settings, file.parent))


def _variable_layers() -> Iterator[Layer]:
    """A layer for each variable, so that a problem can name the one that caused it."""
    source = EnvSettingsSource(_Variables)
    for name, value in sorted(os.environ.items()):
        if not value or not name.upper().startswith(PREFIX):
            continue
        if model_of(inside(Settings, name[len(PREFIX) :].lower())) and not value.startswith("{"):
            continue  # someone's own TOOLPULSE_PROXY=http://…, not a whole section as JSON
        source.env_vars = {name.lower(): value}
        try:
            yield Layer(name, _anchored(source(), Settings, Path()))
        except SettingsError:
            raise ToolPulseError(f'{name}: should be JSON, such as ["a", "b"] for a list') from None


def _anchored(value: Any, annotation: Any, folder: Path) -> Any:
    """The value with each path in it made absolute, starting from `folder`."""
    if isinstance(value, dict):
        return {key: _anchored(item, inside(annotation, key), folder) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_anchored(item, inside(annotation, 0), folder) for item in value]
    if value and isinstance(value, str | Path) and Path in choices(annotation):
        return (folder / os.path.expanduser(value)).absolute()  # noqa: PTH111 (Path's raises on ~nobody)
    return value


def _merged(weak: Any, strong: Any) -> Any:
    if isinstance(weak, dict) and isinstance(strong, dict):
        return weak | {key: _merged(weak.get(key), value) for key, value in strong.items()}
    return strong


def _given(flags: dict[str, Any]) -> dict[str, Any]:
    return {k: _given(v) if isinstance(v, dict) else v for k, v in flags.items() if v is not None}
