"""Settings of agent health."""

from pathlib import Path

from pydantic import Field

from toolpulse.config.section import Section


class HealthSettings(Section):
    """Scoring agents from their transcripts, and watching their workspaces' backups."""

    folders: list[Path] = []
    """Folders of transcripts to follow, such as `["~/.openclaw/agents"]`."""
    workspaces: list[Path] = []
    """Git working trees whose backup to watch."""
    window: int = Field(default=20, ge=1, le=1000)
    """How many of an agent's latest transcripts make its score."""
    threshold: float = Field(default=0.5, ge=0, le=1)
    """A score below this opens an incident. 0 never does."""
    stale_backup_hours: float = Field(default=24, gt=0, allow_inf_nan=False)
    """Work that stays uncommitted or unpushed for this long opens an incident."""
    refresh_seconds: float = Field(default=5, ge=0.1, le=3600)
    """The pause between looks at the folders."""

    @property
    def is_on(self) -> bool:
        return bool(self.folders or self.workspaces)
