"""A study's data, read once and cut on demand for each configuration and stage."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from ..trainers.configuration import Configuration
from ..trainers.data.campaigns import CAMPAIGN, split_campaigns
from ..trainers.data.copies import Stretches, content_hashes, refuse_excerpts, refuse_trained
from ..trainers.data.design import Design, design_stages
from ..trainers.data.features import preparation_key, prepare
from ..trainers.data.neighbours import tolerated_sets
from ..trainers.data.partition import Partition, partition
from ..trainers.data.profile import Profile
from ..trainers.data.samples import Samples
from ..trainers.data.sequences import Sequences
from ..trainers.data.stages import Groups, Stage
from ..trainers.data.table import Table
from ..trainers.data.warnings import give_away_warnings
from ..trainers.wording import listed
from .config.config import Config
from .errors import ConfigError
from .identity import config_hash

T = TypeVar("T")


@dataclass
class Recent:
    """Keeps the last few things that were made. They are large, and a search comes back to them."""

    size: int
    kept: dict[Any, Any] = field(default_factory=dict)

    def get(self, key: Any, make: Callable[[], T]) -> T:
        self.kept[key] = self.kept.pop(key) if key in self.kept else make()
        if len(self.kept) > self.size:
            del self.kept[next(iter(self.kept))]
        return self.kept[key]


@dataclass(frozen=True)
class Material:
    design: Design
    later: Mapping[str, Samples]
    tolerated: Groups | None
    label_rules: Mapping[str, Any]
    recording_hashes: Mapping[str, str]
    simulated: bool
    stretches: str = ""
    give_aways: tuple[str, ...] = ()
    _sequences: Recent = field(default_factory=lambda: Recent(8))
    _partitions: Recent = field(default_factory=lambda: Recent(24))

    @classmethod
    def of(cls, config: Config, table: Table) -> "Material":
        protocol, everything = config.protocol, Samples.of(table)
        holdout = {axis: groups for axis, groups in protocol.holdout.items() if axis != CAMPAIGN}
        training, later = split_campaigns(everything, protocol.holdout.get(CAMPAIGN), protocol.campaign_order)
        hashes, stretches = content_hashes(training), Stretches.of(training)
        for samples in later.values():
            refuse_trained(samples, hashes, stretches)
        design = design_stages(training, protocol.axes, holdout, protocol.select_on, protocol.seed)
        refuse_excerpts(design.samples, list(design.stages[1:]))
        if protocol.measure == "segment_f1":
            design = _continuous(design, protocol.background)
        rules = config.data.label_rules(training.groups(CAMPAIGN))
        tolerated = neighbours(config, everything.classes)
        give_aways = tuple(give_away_warnings(table))
        return cls(design, later, tolerated, rules, hashes, table.simulated, stretches.to_text(), give_aways)

    @property
    def samples(self) -> Samples:
        return self.design.samples

    @cached_property
    def profile(self) -> Profile:
        return Profile.of(self.samples)

    def config_hash(self, configuration: Configuration) -> str:
        return config_hash(configuration, self.samples.channels, self.label_rules)

    def sequences(self, configuration: Configuration) -> Sequences:
        return self._sequences.get(
            preparation_key(configuration), lambda: prepare(self.samples, configuration)
        )

    def partition(self, configuration: Configuration, stage: Stage) -> Partition:
        def make() -> Partition:
            return partition(self.samples, self.sequences(configuration), stage, configuration)

        return self._partitions.get((partition_key(configuration), stage.split), make)


def _continuous(design: Design, background: str | None) -> Design:
    """The scattered windows of `random` make no records, so that stage stays as it is."""
    classes, (random, *structural) = design.samples.classes, design.stages
    if background is not None and background not in classes:
        raise ConfigError(f'protocol.background is "{background}", but the classes are {listed(classes)}.')
    stages = (replace(stage, continuous=True, background=background) for stage in structural)
    return replace(design, stages=(random, *stages))


def partition_key(configuration: Configuration) -> tuple[Any, ...]:
    """Configurations with the same key have the same windows on each side, whatever their features."""
    return (
        configuration.rules,
        configuration.window,
        configuration.model.is_network,
        configuration.train.stop_on,
    )


def neighbours(config: Config, classes: tuple[str, ...]) -> Groups | None:
    declared = config.protocol.neighbours
    if config.builtin == "mine" and not (declared.order or declared.edges):
        return tolerated_sets(classes, (), config.simulation.edges, config.simulation.segment_of)
    return tolerated_sets(classes, declared.order, declared.edges, declared.segments)
