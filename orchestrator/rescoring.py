"""Scores a stored study's frozen models on recordings made since."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

from ..analysis import Study
from ..analysis.store.declaration import Declaration
from ..trainers.data.campaigns import CAMPAIGN, by_campaign
from ..trainers.data.copies import Stretches, refuse_trained
from ..trainers.data.reading.finding import split_pattern
from ..trainers.data.samples import Samples
from ..trainers.wording import listed
from .ageing import Ageing, unscored
from .campaigns import with_campaigns
from .checks import check_campaigns
from .config.config import Config
from .config.training import make_configuration
from .declaring import declare
from .driving import driving
from .errors import ConfigError
from .loading import load_like
from .progress import say
from .reporting import publish_report
from .restoring import for_other_data, trained_declaration


def rescore(
    study: str | PathLike[str],
    data: str | PathLike[str],
    campaign: str | None = None,
    overrides: Sequence[str] = (),
    code: Path | None = None,
    replacing: bool = False,
) -> Study:
    """`campaign` names recordings without a campaign column, or picks one campaign of those with it.

    `replacing` lets them take the place of other recordings that were judged under the same name.
    """
    if str(study).startswith(("http://", "https://")):
        raise ConfigError("rescore writes to the study, so give it the study's folder and no address.")
    opened = Study.open(study)
    before = trained_declaration(opened)
    if before.candidate is None:
        raise ConfigError(f"{study} has no candidate yet. Finish it with `trueshift run` first.")
    config = for_other_data(dict(before.config), Path(data), overrides, code, study=opened.folder)
    later = _later_campaigns(config, before, campaign)
    if not replacing:
        _refuse_taken_names(before, later)
    snapshot = opened.snapshot()
    declaration = with_campaigns(before, config.protocol, later, list(snapshot.declarations.values()))
    gaps = unscored(snapshot, declaration, later)
    configurations = {
        runs[0].tags["config_hash"]: make_configuration(
            snapshot.record(runs[0].run_id).hyperparameters, config.code
        )
        for runs, _ in gaps
    }
    if before.candidate in configurations:
        check_campaigns(later, configurations[before.candidate])
    with driving(config) as (writer, dispatcher):
        if writer.study.declaration != before:
            raise ConfigError(f"{study} was changed by another driver meanwhile. Run the command again.")
        declare(writer, declaration)
        Ageing(declaration, later, writer).run(dispatcher, gaps, configurations)
        dispatcher.lost |= dict.fromkeys(dispatcher.too_large, "Out of memory.")
        publish_report(writer)
    return writer.study


def _refuse_taken_names(declaration: Declaration, later: dict[str, Samples]) -> None:
    """2026/data.csv and 2027/data.csv have one name, and the second would hide the verdict on the first."""
    for old in declaration.campaigns:
        if old.rule and old.campaign in later and later[old.campaign].fingerprint != old.fingerprint:
            raise ConfigError(
                f'The study has a campaign "{old.campaign}" already, with other recordings or labels. '
                "Give these their own name with --campaign or in their campaign column, or add --replace "
                "if they correct it."
            )


def _later_campaigns(config: Config, declaration: Declaration, campaign: str | None) -> dict[str, Samples]:
    assert config.data.path is not None
    constants = {**config.data.constants, CAMPAIGN: campaign or split_pattern(config.data.path)[0].stem}
    config = replace(config, data=replace(config.data, constants=constants))
    samples = Samples.of(load_like(config, declaration.channels))
    names = samples.groups(CAMPAIGN)
    if campaign is not None and campaign not in names:
        raise ConfigError(
            f'--campaign is "{campaign}", but {samples.source} has the campaigns {listed(names)}.'
        )
    names = names if campaign is None else [campaign]
    if trained := [name for name in names if name in declaration.training_campaigns]:
        if trained == names:
            raise ConfigError(
                f"The study trained on campaign {listed(names)}. Give it a later one, under its own name."
            )
        say(f"note: campaign {listed(trained)} was trained on, and is left out.")
    later = by_campaign(samples, [name for name in names if name not in trained])
    for one in later.values():
        refuse_trained(one, declaration.recording_hashes, Stretches.from_text(declaration.stretches))
    return later
