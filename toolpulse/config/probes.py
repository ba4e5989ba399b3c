"""Settings of probes."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr

from toolpulse.config.section import Section
from toolpulse.config.urls import SecretUrl


class JudgeSettings(Section):
    """The model that decides a probe's `judge` sentences."""

    api: Literal["openai", "anthropic"] = "openai"
    """The API that it speaks: OpenAI's Chat Completions, or Anthropic's Messages."""
    url: SecretUrl
    """The API's base, with its version, such as `https://api.anthropic.com/v1`."""
    model: str = Field(min_length=1)
    """The model's name at that API."""
    api_key: SecretStr | None = None
    """Its key. Set it as `TOOLPULSE_PROBES__JUDGE__API_KEY`."""
    timeout_seconds: float = Field(default=60, gt=0, le=3600)
    """How long a verdict may take."""
    max_tokens: int = Field(default=1024, ge=16)
    """The most tokens that it may write for one verdict, its thinking included."""


class ProbeSettings(Section):
    """Known questions, asked on a schedule. Probe files reload as they change; these settings do not."""

    paths: list[Path] = [Path("probes")]
    """Probe files, folders of `*.yaml` and `*.yml`, or patterns such as `prompts/**/*.probe.yaml`."""
    scheduled: bool = True
    """Whether `toolpulse run` and `toolpulse monitor` run the probes."""
    concurrency: int = Field(default=4, ge=1, le=100)
    """The most probes under way at once."""
    retry_seconds: float = Field(default=10, ge=0, le=3600)
    """The pause before a retry. A longer `Retry-After` is followed, up to a minute."""
    settle_seconds: float = Field(default=10, ge=0, le=3600)
    """How long after the answer a tool call may still be reported. OpenTelemetry exporters batch for 5 s."""
    judge: JudgeSettings | None = None
