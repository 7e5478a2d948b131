"""Where the recordings are and how to read them: the `data` keys of a config."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class DataSpec:
    path: Path | None = None
    channels: tuple[str, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)  # role (time, label, subject, ...) -> column
    label_map: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # campaign -> old -> new

    def label_rules(self, campaigns: Collection[str]) -> dict[str, Any]:
        """What decides the labels of these campaigns, for the config hash. It holds no path."""
        maps = {campaign: dict(names) for campaign, names in self.label_map.items() if campaign in campaigns}
        return {"label_map": maps} if maps else {}
