"""Declares later campaigns: the rows that each stage's models are scored on, and the rule for them."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...analysis import DEVELOPMENT, HELDOUT, SELECTION, AnalysisError, Finding
from ...analysis.stats import Rule
from ...analysis.store import Declaration, DeclaredCampaign, DeclaredFold
from ...analysis.store import format as fmt
from ...trainers import BoolArray, listed
from ...trainers.data import Concern, in_time_order
from ...trainers.data.checks import Sketch, Stretches, respelt_labels, spelt_anew
from ...trainers.data.signals import BLOCK, Profile, Samples
from ...trainers.data.splits import groups_in, unseen_recordings
from ..config import ProtocolSpec
from ..errors import ConfigError
from ..work import digest
from .rules import rule_for

_MARKS = 32  # hashes of stretches, for each campaign


def declare_campaigns(
    declaration: Declaration,
    later: Mapping[str, Samples],
    copies_in: Callable[[str, Samples], list[Concern]] | None = None,
) -> tuple[DeclaredCampaign, ...]:
    """Each campaign at hand under each of the declaration's stages, without a rule yet.

    `copies_in` seeks the training recordings in a campaign. Without it, the declaration's sketch does.
    """
    if reserved := [name for name in later if name in (HELDOUT, SELECTION, DEVELOPMENT)]:
        raise ConfigError(
            f'A campaign cannot be called "{reserved[0]}", which names another data set. Rename it.'
        )
    found, names = [], {}
    for name, samples in later.items():
        unlike, marks = _departures(name, samples, declaration), Stretches.of(samples).to_text(_MARKS)
        content = hashlib.sha256(np.sort(np.nan_to_num(samples.values), axis=0).tobytes()).hexdigest()[:16]
        if (twin := names.setdefault(content, name)) != name:
            raise ConfigError(
                f'The later campaigns "{twin}" and "{name}" hold the same recordings. Remove one.'
            )
        copies = [Finding(*one) for one in copies_in(name, samples)] if copies_in else None
        unlike += _sketched(name, samples, declaration) if copies is None else copies
        found += [
            replace(_declared(name, samples, stage, unlike), stretches=marks, content=content)
            for stage in declaration.stages
        ]
    return tuple(found)


def with_campaigns(
    declaration: Declaration,
    protocol: ProtocolSpec,
    history: Sequence[Declaration],
) -> Declaration:
    """Gives the campaigns their rules. Those of earlier declarations stay until they are trained on: a study
    does not pass again
    because a campaign that it failed is no longer named, or because its split or its data were changed."""
    stages = {stage.split: stage for stage in declaration.stages}
    earlier = _not_trained_on(declaration, history)
    same = [old for before in history if before.data == declaration.data for old in before.campaigns]
    latest = {old.campaign: old.key for old in earlier}
    current = [old for old in earlier if old.key == latest[old.campaign]]
    found = {(name, split): _awaited(name, current, stages[split]) for name in latest for split in stages}
    found |= {
        (old.campaign, old.split): old
        for old in same
        if old.key == latest[old.campaign] and old.split in stages
    }
    found |= {(one.campaign, one.split): one for one in declaration.campaigns}
    order = in_time_order({name for name, _ in found}, protocol.campaign_order)
    campaigns = [found[name, split] for name in order for split in stages if (name, split) in found]
    rules = {(old.key, old.present): old.rule for old in earlier if old.rule}
    rules |= {(old.key, ()): old.rule for old in earlier if old.rule}  # renamed classes must not excuse it
    ruled = (_ruled(one, stages[one.split], protocol, rules.get((one.key, one.present))) for one in campaigns)
    return replace(declaration, campaigns=tuple(ruled))


def scored_recordings(samples: Samples, stage: DeclaredFold) -> tuple[BoolArray, bool]:
    """Those of groups that the stage never saw; failing them all, which the second value tells."""
    unseen = unseen_recordings(samples, stage.seen)
    return (unseen, False) if samples.inventory(unseen) else (np.ones_like(unseen), True)


def _not_trained_on(declaration: Declaration, history: Sequence[Declaration]) -> list[DeclaredCampaign]:
    """By their content. Only recordings too short to tell by go by their campaign's name."""
    training = Stretches.from_text(declaration.stretches)

    def trained_on(old: DeclaredCampaign) -> bool:
        held = training.hold(Stretches.from_text(old.stretches))
        return old.campaign in declaration.training_campaigns if held is None else held

    return [
        old
        for before in history
        for old in before.campaigns
        if before.data == declaration.data or not trained_on(old)
    ]


def _awaited(name: str, earlier: Sequence[DeclaredCampaign], stage: DeclaredFold) -> DeclaredCampaign:
    """A campaign that is not at hand, under a new split or data. It has no scorings until declared anew."""
    own = [old for old in earlier if old.campaign == name]
    inventory = {label for old in own for label in (*old.present, *old.unknown)}
    present = tuple(label for label in stage.trained if label in inventory)
    return DeclaredCampaign(
        campaign=name,
        trained_under=stage.name,
        split=stage.split,
        key=own[0].key,
        fingerprint=own[0].fingerprint,
        stretches=own[0].stretches,
        content=own[0].content,
        present=present if len(present) > 1 else (),
        unknown=tuple(sorted(inventory - set(present))),
        findings=(
            Finding(
                "note",
                f"If campaign {name} can no longer be scored, or no longer applies, begin a new "
                "study folder.",
            ),
        ),
    )


def _departures(name: str, samples: Samples, declaration: Declaration) -> list[Finding]:
    """What would pass for ageing, and is only another rate, unit or spelling."""
    known, new = Profile(declaration.rates, declaration.sizes), Profile.of(samples)
    config = declaration.config
    as_recorded = not config.get("data.rate") and config.get("window.length") != 1
    notes = {
        "other_rate": known.other_rate(new) if as_recorded else None,
        "other_units": known.other_sizes(new),
    }
    found = [(code, note) for code, note in notes.items() if note]
    found += respelt_labels([*declaration.stages[0].trained, *samples.classes])
    return [Finding(code, f"Campaign {name}: {note}") for code, note in found]


def _sketched(name: str, samples: Samples, declaration: Declaration) -> list[Finding]:
    """The sketch is only a sample, so what was found with all the recordings at hand stands."""
    same = [old for old in declaration.campaigns if old.fingerprint == samples.fingerprint]
    known = [one for old in same for one in old.findings if one.code == "near_copy"][:1]
    if known or not declaration.sketch:
        return known
    return [Finding(*one) for one in Sketch.from_text(declaration.sketch).concerns(name, samples)]


def _declared(
    name: str, samples: Samples, stage: DeclaredFold, unlike: Sequence[Finding]
) -> DeclaredCampaign:
    recordings, all_rows = scored_recordings(samples, stage)
    inventory, notes = samples.inventory(recordings), list(unlike)
    axes = {axis: () for axis in stage.held_out if axis in samples.recordings and axis != BLOCK}
    notes += [Finding(*one) for one in spelt_anew(name, samples, recordings, stage.seen)]
    if all_rows:
        notes.append(
            Finding(
                "known_groups",
                f"Campaign {name} has no rows known to be new on {listed(stage.held_out)}, so all its "
                "rows are "
                "scored. Known groups flatter the score.",
            )
        )
    if absent := [label for label in stage.trained if label not in inventory]:
        notes.append(
            Finding(
                "class_absent",
                f"Campaign {name} lacks {len(absent)} of the {len(stage.trained)} trained classes.",
            )
        )
    return DeclaredCampaign(
        campaign=name,
        trained_under=stage.name,
        split=stage.split,
        key=fmt.campaign_key(name, digest(name, samples.fingerprint)),
        fingerprint=samples.fingerprint,
        present=tuple(label for label in stage.trained if label in inventory),
        unknown=tuple(label for label in inventory if label not in stage.trained),
        groups=groups_in(samples, recordings, axes),
        recordings=int(recordings.sum()),
        all_rows=all_rows,
        findings=tuple(notes),
    )


def _ruled(
    campaign: DeclaredCampaign, stage: DeclaredFold, protocol: ProtocolSpec, earlier: Rule | None
) -> DeclaredCampaign:
    if stage.rule is None:
        return campaign
    try:
        return replace(
            campaign,
            rule=rule_for(protocol, campaign.present, stage.trained, campaign.groups),
            not_judged=None,
        )
    except AnalysisError as error:
        if earlier is not None:  # a threshold raised out of this campaign's reach must not excuse it
            return replace(campaign, rule=earlier, not_judged=None)
        unknown = f" It has untrained classes ({listed(campaign.unknown, 4)}): see data.label_map."
        return replace(
            campaign, rule=None, not_judged=f"not judged. {error}{unknown * bool(campaign.unknown)}"
        )
