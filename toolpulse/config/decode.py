"""Settings of decoding."""

from pathlib import Path

from pydantic import Field

from toolpulse.config.section import Section


class ToolRule(Section):
    """Names the HTTP requests that match all of its keys."""

    name: str | None = Field(default=None, min_length=1, max_length=200)
    """The tool's name. Without one, it is made of the request's method and host, and `path`."""
    host: str = "*"
    """The host, where `*` stands for any text. Without a port, it matches every port."""
    method: str | None = None
    """The HTTP method. Without one, every method matches."""
    path: str = Field(default="/**", pattern="^/[^?#]*$")
    """The path. `{anything}` and `*` stand for text within one segment, and `**` for any number of them."""
    query: dict[str, str] = Field(default={})
    """Query parameters that must have these values, for APIs such as `/api.php?action=search`."""


class OpenApi(Section):
    """An [OpenAPI file](openapi.md), whose operations name a host's tools and are their contracts."""

    host: str = Field(min_length=1, pattern="^[^/]+$")
    """The host, as in `[[decode.tools]]`."""
    file: Path
    """OpenAPI 3.0 or 3.1, as JSON or YAML."""
    name: str | None = Field(default=None, min_length=1, max_length=100)
    """The start of its tools' names, in place of `host`."""
    base_path: str | None = Field(default=None, pattern="^(/[^?#]*)?$")
    """What stands before the file's paths, such as `/v2`, in place of what its `servers` say."""


class DecodeSettings(Section):
    """How traffic becomes named calls."""

    tools: tuple[ToolRule, ...] = ()
    """Rules that name tools, as `[[decode.tools]]` tables. The first that matches wins."""
    openapi: tuple[OpenApi, ...] = ()
    """Give one table for each host."""
    max_body_bytes: int = Field(default=8 * 1024 * 1024, ge=1024)
    """The largest body that is profiled, once decompressed. A larger one is counted as `too_large`."""
