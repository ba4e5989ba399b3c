"""Builds the client from the product's own source files, of which there is no second copy."""

import shutil
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SharedSource(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        is_sdist = (root / "PKG-INFO").exists()
        source = (root if is_sdist else root.parent) / "toolpulse"
        parts = [part for part in self.config["parts"] if (source / part).exists()]
        if version != "editable":
            build_data["force_include"] |= {str(source / part): f"toolpulse/{part}" for part in parts}
            return
        # Links, since the source folder itself would bring the rest of the product with it.
        package = root / "build/editable/toolpulse"
        shutil.rmtree(package, ignore_errors=True)
        for part in parts:
            (package / part).parent.mkdir(parents=True, exist_ok=True)
            (package / part).symlink_to(source / part)
