"""Findings: all that is known against a verdict, or about its reach. docs/verdict.md lists the codes."""

from dataclasses import dataclass

# These are shown, and change nothing. Every other code blocks a pass, so a new one is safe by default.
NOTES = frozenset(
    {"note", "scope", "history", "members", "selection", "simulated", "imported", "coupling", "same_walk"}
    | {
        "axis_dropped",
        "group_without_rows",
        "class_absent",
        "class_untrained",
        "known_groups",
        "label_in_channel",
    }
    | {"other_units", "other_rate", "coarse_times", "label_spellings", "blank_label", "group_spellings"}
)


@dataclass(frozen=True)
class Finding:
    """`stage` is None where it concerns the whole study. Its code decides whether it `blocks` a pass."""

    code: str
    text: str
    stage: str | None = None
    blocks: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", self.code not in NOTES)
