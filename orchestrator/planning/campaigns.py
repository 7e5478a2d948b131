"""Declares later campaigns: the rows that each stage's models are scored on, and the rule for them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Literal

import numpy as np

from ...analysis import DEVELOPMENT, HELDOUT, SELECTION, AnalysisError, Finding
from ...analysis.stats import Rule
from ...analysis.store import Counts, Declaration, DeclaredCampaign, DeclaredFold, Groups
from ...analysis.store import format as fmt
from ...trainers import BoolArray, listed
from ...trainers.data import Concern, in_time_order
from ...trainers.data.checks import (
    Sketch,
    Stretches,
    blank_targets,
    copied_groups,
    counted_twice,
    renamed_people,
    respelt_labels,
    sorted_content,
    spelt_anew,
    unread_people,
)
from ...trainers.data.signals import BLOCK, Profile, Samples
from ...trainers.data.splits import group_fold, groups_in, unseen_recordings
from ..config import ProtocolSpec
from ..errors import ConfigError
from ..work import digest
from .declaring import as_findings
from .population import unscored_people
from .rules import rule_for

_MARKS = 32  # hashes of stretches, for each campaign
_SHARED_MARKS = 4
_HARDLY = 0.1  # of a campaign's stretches

_Trained = Literal["hardly", "in part", "wholly"]  # how much of an earlier campaign is trained on now


def declare_campaigns(
    declaration: Declaration,
    later: Mapping[str, Samples],
    copies_in: Callable[[str, Samples], list[Concern]] | None = None,
    of_reading: Sequence[Concern] = (),
) -> tuple[DeclaredCampaign, ...]:
    """Each campaign at hand under each of the declaration's stages, without a rule yet.

    `copies_in` seeks the training recordings in a campaign. Without it, the declaration's sketch does.
    `of_reading` concerns them all.
    """
    if reserved := [name for name in later if name in (HELDOUT, SELECTION, DEVELOPMENT)]:
        raise ConfigError(
            f'A campaign cannot be called "{reserved[0]}", which names another data set. Rename it.'
        )
    declared = []
    names: dict[str, str] = {}  # by content
    for name, samples in later.items():
        content = sorted_content(samples)
        twin = names.setdefault(content, name)
        if twin != name:
            raise ConfigError(
                f'The later campaigns "{twin}" and "{name}" hold the same recordings. Remove one.'
            )
        findings = _departures(name, samples, declaration)
        findings += as_findings(of_reading)
        findings += as_findings(renamed_people(name, samples, _everyone(declaration)))
        findings += (
            as_findings(copies_in(name, samples)) if copies_in else _sketched(name, samples, declaration)
        )
        marks = Stretches.of(samples).to_text(_MARKS)
        for stage in declaration.stages:
            declared.append(
                replace(_declared(name, samples, stage, findings), stretches=marks, content=content)
            )
    return tuple(declared)


def with_campaigns(
    declaration: Declaration,
    protocol: ProtocolSpec,
    history: Sequence[Declaration],
    training: Samples | None = None,
) -> Declaration:
    """Gives the campaigns their rules. Those of earlier declarations stay until they are trained on.

    So a study does not pass again because a campaign that it failed is no longer named, or because its split
    or its data were changed. `training` are the training campaigns, unless they are as last declared.
    """
    stages = {stage.split: stage for stage in declaration.stages}
    trained = _by_training(declaration, history, cache(partial(_training_sides, declaration, training)))
    earlier = _not_renamed(trained["hardly"], declaration.campaigns)
    in_part = [_partly_trained(old.campaign) for old in trained["in part"]]
    latest_keys = {old.campaign: old.key for old in earlier}
    standing = [old for old in earlier if old.key == latest_keys[old.campaign]]
    _refuse_cumulative(declaration.campaigns, standing)
    # By campaign and split. Each step knows better than the one before.
    known = {
        (name, split): _awaited(name, standing, stages[split]) for name in latest_keys for split in stages
    }
    for before in history:
        for old in before.campaigns if before.data == declaration.data else ():
            if old.key == latest_keys.get(old.campaign) and old.split in stages:
                known[old.campaign, old.split] = old
    known |= {(at_hand.campaign, at_hand.split): at_hand for at_hand in declaration.campaigns}

    rules = {(old.key, old.present): old.rule for old in earlier if old.rule}
    rules |= {(old.key, ()): old.rule for old in earlier if old.rule}  # renamed classes must not excuse it
    ruled = []
    for name in in_time_order({name for name, _ in known}, protocol.campaign_order):
        for split, stage in stages.items():
            if campaign := known.get((name, split)):
                ruled.append(_ruled(campaign, stage, protocol, rules.get((campaign.key, campaign.present))))
    findings = tuple(dict.fromkeys((*declaration.findings, *in_part)))
    return replace(declaration, campaigns=tuple(ruled), findings=findings)


def scored_recordings(samples: Samples, stage: DeclaredFold) -> tuple[BoolArray, bool]:
    """Those of groups that the stage never saw; failing them all, which the second value tells."""
    unseen = unseen_recordings(samples, stage.seen)
    return (unseen, False) if samples.inventory(unseen) else (np.ones_like(unseen), True)


def _refuse_cumulative(at_hand: Sequence[DeclaredCampaign], standing: Sequence[DeclaredCampaign]) -> None:
    """In a folder that grows, the earlier recordings would hide how the new ones fare."""
    marks = {one.campaign: Stretches.from_text(one.stretches, _MARKS) for one in (*standing, *at_hand)}
    for name in dict.fromkeys(one.campaign for one in at_hand):
        shared = {other: marks[name].beside_others(theirs) for other, theirs in marks.items()}
        if sum(shared.values()) >= _SHARED_MARKS:
            raise ConfigError(
                f'The later campaign "{name}" also holds recordings of campaign '
                f"{listed(other for other in shared if shared[other])}, which would hide how its own fare. "
                "Give only the new ones, or tell them apart by a campaign column."
            )


def _by_training(
    declaration: Declaration, history: Sequence[Declaration], sides: Callable[[], Sequence[Stretches]]
) -> Mapping[_Trained, list[DeclaredCampaign]]:
    """The earlier campaigns, by how much of each is trained on now."""
    last_with = {one.channels: one for one in (*history, declaration)}
    training = {channels: Stretches.from_text(one.stretches) for channels, one in last_with.items()}

    def trained(old: DeclaredCampaign, before: Declaration) -> _Trained:
        if before.data == declaration.data:
            return "hardly"
        is_named = old.campaign in declaration.training_campaigns
        if is_named and before.channels != declaration.channels:  # its content no longer compares
            added = _size(declaration.stages[0].labelled) - _size(before.stages[0].labelled)
            return "wholly" if added >= _size(old.labelled) else "in part"
        share = training[before.channels].share_of(Stretches.from_text(old.stretches))
        if share is None:  # its recordings are too short to tell by
            return "wholly" if is_named else "hardly"
        if share <= 0.5:
            return "hardly"
        if share < 1 or (before.channels == declaration.channels and is_kept_out(old)):
            return "in part"
        return "wholly"

    def is_kept_out(old: DeclaredCampaign) -> bool:
        """Where its groups are held out or select, pooling trains on none of it, and dilutes its scores."""
        shares = (side.share_of(Stretches.from_text(old.stretches)) for side in sides())
        return any(share is not None and share < _HARDLY for share in shares)

    campaigns: defaultdict[_Trained, list[DeclaredCampaign]] = defaultdict(list)
    for before in history:
        for old in before.campaigns:
            campaigns[trained(old, before)].append(old)
    return campaigns


def _training_sides(declaration: Declaration, training: Samples | None) -> list[Stretches]:
    """What each stage with a verdict trains on. Over people, the model that ships trains on everyone."""
    if training is None or declaration.population:
        return []
    folds = (
        group_fold(training, stage.held_out, stage.selection, seed=0) for stage in declaration.structural
    )
    return [Stretches.of(training.only(fold.training)) for fold in folds]


def _not_renamed(
    earlier: Sequence[DeclaredCampaign], at_hand: Sequence[DeclaredCampaign]
) -> list[DeclaredCampaign]:
    """Without the names whose last content has since been declared under another."""
    last_names = {one.content: one.campaign for one in (*earlier, *at_hand) if one.content}
    now_called = {old.campaign: last_names.get(old.content, old.campaign) for old in earlier}
    return [old for old in earlier if now_called[old.campaign] == old.campaign]


def _size(labelled: Counts) -> int:
    return sum(labelled.values())


def _partly_trained(name: str) -> Finding:
    return Finding("partly_trained", f"Not all of campaign {name} is trained on.", case=name)


def _awaited(name: str, earlier: Sequence[DeclaredCampaign], stage: DeclaredFold) -> DeclaredCampaign:
    """A campaign that is not at hand, under a new split or data. It has no scorings until declared anew."""
    before = [old for old in earlier if old.campaign == name]
    inventory = {label for old in before for label in (*old.present, *old.unknown)}
    present = tuple(label for label in stage.trained if label in inventory)
    remedy = f"If campaign {name} can no longer be scored, or no longer applies, begin a new study folder."
    return DeclaredCampaign(
        campaign=name,
        trained_under=stage.name,
        split=stage.split,
        key=before[0].key,
        fingerprint=before[0].fingerprint,
        stretches=before[0].stretches,
        content=before[0].content,
        present=present if len(present) >= min(2, len(stage.trained)) else (),
        unknown=tuple(sorted(inventory - set(present))),
        findings=(Finding("note", remedy),),
    )


def _everyone(declaration: Declaration) -> Groups:
    """The groups of the training campaigns, on each axis that a stage holds out."""
    groups: dict[str, tuple[str, ...]] = {}
    for stage in declaration.structural:
        for axis, held_out in stage.held_out.items():
            groups[axis] = (*groups.get(axis, ()), *held_out, *stage.seen.get(axis, ()))
    return groups


def _departures(name: str, samples: Samples, declaration: Declaration) -> list[Finding]:
    """What would pass for ageing, and is only another rate, unit or spelling; truth that is missing; and
    people who would count twice."""
    trained_on = Profile(declaration.rates, declaration.sizes)
    later = Profile.of(samples)
    of_rows = declaration.config.get("window.length") == 1
    as_recorded = not declaration.config.get("data.rate") and not of_rows
    findings = []
    if as_recorded and (note := trained_on.other_rate(later)):
        findings.append(Finding("other_rate", note))
    if note := trained_on.other_sizes(later):
        findings.append(Finding("other_units", note))
    findings += as_findings(respelt_labels([*declaration.stages[0].trained, *samples.classes]))
    findings += as_findings(blank_targets(samples))
    findings += as_findings(unread_people(samples, _everyone(declaration)))
    findings += _unnamed_people(name, samples, declaration)
    population = declaration.population
    if population and samples.groups(population.axis):
        unscored = unscored_people(samples, population.axis)
        findings += [replace(finding, case=f"{finding.case} in {name}") for finding in unscored]
        findings += as_findings(counted_twice(samples, population.axis))
        if samples.channels:
            findings += as_findings(copied_groups(samples, population.axis, of_rows))
    return [replace(finding, text=f"Campaign {name}: {finding.text}") for finding in findings]


def _unnamed_people(name: str, samples: Samples, declaration: Declaration) -> Iterator[Finding]:
    """A pattern or a manifest told the study's people, and none was given with the later recordings."""
    config = declaration.config
    was_told = config.get("data.manifest") or "{subject}" in str(config.get("data.path"))
    if was_told and "subject" in _everyone(declaration) and not samples.groups("subject"):
        yield Finding(
            "unused_people",
            "Its recordings name no subject, so models may be scored on people whom they trained on. Give a "
            "pattern with {subject}, or data.manifest. If all its people are new, accept this.",
            case=name,
        )


def _sketched(name: str, samples: Samples, declaration: Declaration) -> Sequence[Finding]:
    """The sketch is only a sample, so what was found with all the recordings at hand stands."""
    same = [old for old in declaration.campaigns if old.fingerprint == samples.fingerprint]
    known = list(
        dict.fromkeys(finding for old in same for finding in old.findings if finding.code == "near_copy")
    )
    if known or not declaration.sketch:
        return known
    return as_findings(Sketch.from_text(declaration.sketch).concerns(name, samples))


def _declared(
    name: str, samples: Samples, stage: DeclaredFold, of_campaign: Sequence[Finding]
) -> DeclaredCampaign:
    recordings, all_rows = scored_recordings(samples, stage)
    labelled = samples.labelled(recordings)
    findings = [*dict.fromkeys(of_campaign), *as_findings(spelt_anew(name, samples, recordings, stage.seen))]
    if all_rows:
        text = (
            f"Campaign {name} has no rows known to be new on {listed(stage.held_out)}, so all its rows are "
            "scored."
        )
        findings.append(Finding("known_groups", f"{text} Known groups flatter the score."))
    if absent := [label for label in stage.trained if label not in labelled]:
        text = f"Campaign {name} lacks {len(absent)} of the {len(stage.trained)} trained classes."
        findings.append(Finding("class_absent", text))
    axes = [axis for axis in stage.held_out if axis in samples.recordings and axis != BLOCK]
    return DeclaredCampaign(
        campaign=name,
        trained_under=stage.name,
        split=stage.split,
        key=fmt.campaign_key(name, digest(name, samples.fingerprint, *filter(None, [samples.model_rate]))),
        fingerprint=samples.fingerprint,
        present=tuple(label for label in stage.trained if label in labelled),
        unknown=tuple(label for label in labelled if label not in stage.trained),
        groups=groups_in(samples, recordings, axes),
        recordings=int(recordings.sum()),
        labelled=labelled,
        all_rows=all_rows,
        findings=tuple(findings),
    )


def _ruled(
    campaign: DeclaredCampaign, stage: DeclaredFold, protocol: ProtocolSpec, earlier: Rule | None
) -> DeclaredCampaign:
    if stage.rule is None:
        return campaign
    try:
        rule = rule_for(protocol, campaign.present, stage.trained, campaign.groups)
    except AnalysisError as error:
        if earlier is None:
            reason = f"not judged. {error}"
            if campaign.unknown:
                reason += f" It has untrained classes ({listed(campaign.unknown, 4)}): see data.label_map."
            return replace(campaign, rule=None, not_judged=reason)
        rule = earlier  # a threshold raised out of this campaign's reach must not excuse it
    return replace(campaign, rule=rule, not_judged=None)
