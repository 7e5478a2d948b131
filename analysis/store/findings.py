"""Findings: all that is known against a verdict, or about its reach. docs/verdict.md has their table."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

# These are shown, and change nothing. Every other code blocks a pass, so a new one is safe by default.
NOTES = frozenset(
    {"note", "scope", "history", "members", "selection", "simulated", "imported", "coupling", "same_walk"}
    | {"axis_dropped", "group_without_rows", "class_absent", "class_untrained", "known_groups"}
    | {"telling_channel", "other_units", "other_rate", "coarse_times", "group_spellings"}
)
# Those that `protocol.accept` can lift. No reason makes up for scores that are not in the store.
ACCEPTABLE = frozenset(
    {"near_copy", "copied_rows", "label_in_channel", "rate_by_class", "no_new_walk", "two_spellings"}
    | {"device_by_class", "label_spellings", "blank_label"}
    | {"unused_people", "shuffled_blocks", "chosen_on_heldout", "stopped_on_heldout", "unscored_group"}
    | {"unscored_class", "low_coverage", "few_windows", "campaign_not_judged", "identical_members"}
    | {"incomplete_import", "topped_up", "missed_on_selection", "missed_on_all_windows", "rule_relaxed"}
    | {"split_changed", "stage_dropped", "campaign_replaced", "runs_deleted", "missed_on_class"}
)


@dataclass(frozen=True)
class Finding:
    """`stage` is None where it concerns the whole study. It `blocks` a pass if its code is no mere note,
    unless it is `accepted`, which then holds the reason that the config gave."""

    code: str
    text: str
    stage: str | None = None
    blocks: bool = False
    accepted: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", self.code not in NOTES and self.accepted is None)


def settled(
    findings: Iterable[Finding], accepted: Mapping[str, str], stage: str | None = None
) -> tuple[Finding, ...]:
    """Each once, in this stage, with the reasons by code that lift some. Those that block come first."""
    found = (
        replace(one, stage=stage, accepted=accepted.get(one.code) if one.code in ACCEPTABLE else None)
        for one in findings
    )
    return tuple(sorted(dict.fromkeys(found), key=lambda one: (not one.blocks, one.accepted is None)))
