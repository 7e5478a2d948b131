"""Findings: all that is known against a verdict, or about its reach.

docs/reference/findings.md has their table.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..errors import some

# These are shown, and change nothing. Every other code blocks a pass, so a new one is safe by default.
NOTES = frozenset(
    {"note", "scope", "history", "members", "selection", "simulated", "imported", "coupling", "same_walk"}
    | {"axis_dropped", "group_without_rows", "class_absent", "class_untrained", "known_groups"}
    | {"telling_channel", "other_units", "other_rate", "coarse_times", "group_spellings", "unchecked"}
    | {"given_models", "partly_trained"}
)
_OF_ANY_KIND = ("note", "scope", "history", "members", "selection")  # their texts say different things
# Those that `protocol.accept` can lift. No reason makes up for scores that are not in the store.
ACCEPTABLE = frozenset(
    {"near_copy", "copied_rows", "label_in_channel", "rate_by_class", "no_new_walk", "two_spellings"}
    | {"device_by_class", "group_by_class", "label_spellings", "blank_label"}
    | {"unused_people", "shuffled_blocks", "chosen_on_heldout", "stopped_on_heldout", "unscored_group"}
    | {"unscored_class", "low_coverage", "few_windows", "campaign_not_judged", "identical_members"}
    | {"incomplete_import", "topped_up", "missed_on_selection", "missed_on_all_windows", "rule_relaxed"}
    | {"split_changed", "stage_dropped", "campaign_replaced", "runs_deleted", "missed_on_class"}
    | {"ignores_split", "split_not_shown", "inherits", "stale_file", "people_alike", "cut_records"}
    | {"uncounted_attempts", "no_new_recording", "length_by_class", "oversampled", "too_exact"}
)


@dataclass(frozen=True)
class Finding:
    """`stage` is None where it concerns the whole study. It `blocks` a pass if its code is no mere note,
    unless it is `accepted`, which then holds the reason that the config gave.

    `case` names what it is about, such as a channel or a person, so that it can be accepted alone.
    """

    code: str
    text: str
    stage: str | None = None
    blocks: bool = False
    accepted: str | None = None
    case: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "blocks", self.code not in NOTES and self.accepted is None)

    @property
    def key(self) -> str:
        """Under which `protocol.accept` accepts this case alone: `CODE/CASE`, or the code if it has none."""
        return self.code if self.case is None else f"{self.code}/{self.case}"

    def reason_in(self, accepted: Mapping[str, str]) -> str | None:
        """The reason that these settings give for this case, or for its whole code."""
        if self.code not in ACCEPTABLE:
            return None
        return accepted.get(self.key) or accepted.get(self.code)


@dataclass(frozen=True)
class FindingLine:
    """The findings of one code that block, or that were accepted for one reason. Outputs give it one line."""

    first: Finding
    count: int  # of its distinct cases
    places: tuple[str, ...]  # the titles of the claims that it concerns
    cases: tuple[str, ...]

    @property
    def text(self) -> str:
        """That of the first, and how many more there are."""
        if self.count == 1:
            return self.first.text
        others = some(self.cases[1:], 4)
        return f"{self.first.text} And {self.count - 1} more like it{f': {others}' if others else ''}."


def settled(
    findings: Iterable[Finding], accepted: Mapping[str, str], stage: str | None = None
) -> tuple[Finding, ...]:
    """Each once, in this stage, with the reasons that lift some. Those that block come first."""
    placed = (replace(finding, stage=stage, accepted=finding.reason_in(accepted)) for finding in findings)
    return gravest_first(dict.fromkeys(placed))


def gravest_first(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """Those that block, then the accepted ones, then the notes."""
    return tuple(sorted(findings, key=lambda finding: (not finding.blocks, finding.accepted is None)))


def finding_lines(findings: Iterable[Finding]) -> list[FindingLine]:
    """A line for each code that blocks, and for each that was accepted. Mere notes get none."""
    alike: defaultdict[tuple[str, str | None], list[Finding]] = defaultdict(list)
    for finding in gravest_first(findings):
        if finding.blocks or finding.accepted:
            alike[finding.code, finding.accepted].append(finding)
    return [
        FindingLine(
            first=same[0],
            count=len({finding.case or finding.text for finding in same}),
            places=tuple(dict.fromkeys(finding.stage for finding in same if finding.stage)),
            cases=tuple(dict.fromkeys(finding.case for finding in same if finding.case)),
        )
        for same in alike.values()
    ]


def note_texts(findings: Iterable[Finding]) -> list[str]:
    """The texts of the mere notes. Where one code has many, such as one for each person, they are counted."""
    alike: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for finding in findings:
        if not (finding.blocks or finding.accepted):
            alike[finding.code][finding.text] = None
    texts = []
    for code, (first, *others) in alike.items():
        if others and code not in _OF_ANY_KIND:
            texts.append(f"{first} And {len(others)} more like it.")
        else:
            texts += [first, *others]
    return texts
