"""The recordings of a conformal study by user, cut on demand for each training."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ...analysis.conformal.declaration import CALIBRATION, USER_CALIBRATION
from ...analysis.store import format as fmt
from ...trainers.configuration import Configuration
from ...trainers.data.campaigns import CAMPAIGN, split_campaigns
from ...trainers.data.copies import content_hashes, refuse_excerpts
from ...trainers.data.design import Design
from ...trainers.data.partition import labelled_windows, require_apart, scored_windows
from ...trainers.data.samples import Samples
from ...trainers.data.stages import structural_stage
from ...trainers.data.stopping import cut_stopping
from ...trainers.data.strategies import USER_ADAPTIVE, Population, deal, shortfalls
from ...trainers.data.windows import Windows
from ...trainers.task import Task
from ...trainers.wording import listed
from ..bundles import Prepared, scorer
from ..config.config import Config
from ..errors import ConfigError
from ..identity import digest
from ..loading import load_table
from ..material import Material, Recent

_FOUND_BY_NAME = ("subject", "device", "site", "recording", CAMPAIGN)


@dataclass(frozen=True)
class Split:
    training: str
    axis: str
    users: tuple[str, ...]  # all who take part
    user: str | None  # the one tested; None in `mixed`
    seed: int
    iteration: int

    @property
    def hash(self) -> str:
        return digest(self.training, self.axis, self.users, self.user, self.seed, self.iteration)

    def __str__(self) -> str:
        return self.training if self.user is None else f"{self.training} for {self.axis} {self.user}"


@dataclass(frozen=True)
class Cohort:
    material: Material  # without stages
    axis: str
    _populations: Recent = field(default_factory=lambda: Recent(24))

    @classmethod
    def read(cls, config: Config, axis: str, frame: pd.DataFrame | None = None) -> "Cohort":
        protocol = config.protocol
        if axis not in _FOUND_BY_NAME:
            config = replace(
                config, protocol=replace(protocol, axes=tuple(dict.fromkeys((*(protocol.axes or ()), axis))))
            )
        table = load_table(config, frame)
        samples, later = Samples.of(table), {}
        if axis != CAMPAIGN:
            samples, later = split_campaigns(samples, protocol.holdout.get(CAMPAIGN), protocol.campaign_order)
        if not samples.groups(axis):
            raise ConfigError(
                f'conformal.user is "{axis}", but {table.source} has no such column. '
                f"Name the users' column in data.columns.{axis}, or set conformal.user."
            )
        hashes = content_hashes(samples)
        refuse_excerpts(
            samples, [structural_stage(samples, {axis: (user,)}, {}, 0) for user in samples.groups(axis)]
        )
        rules = config.data.label_rules(samples.groups(CAMPAIGN))
        design = Design(samples, (axis,), stages=(), select_on="", not_run={})
        return cls(Material(design, later, None, rules, hashes, table.simulated), axis)

    @property
    def samples(self) -> Samples:
        return self.material.samples

    def population(self, configuration: Configuration) -> Population:
        def make() -> Population:
            samples, sequences = self.samples, self.material.sequences(configuration)
            windows, users = (
                labelled_windows(samples, sequences, configuration.window),
                samples.groups(self.axis),
            )
            of_recording = pd.Index(users, dtype=object).get_indexer(list(samples.recordings[self.axis]))
            user = of_recording[sequences.recording_at(windows.starts)]
            return Population.of(windows, configuration.window.length, users, user, len(samples.classes))

        return self._populations.get((configuration.rules, configuration.window), make)

    def left_out(self, configurations: Iterable[Configuration], least: int) -> dict[str, Mapping[str, int]]:
        """A user who falls short under one configuration is left out of all, so that models compare."""
        found: dict[str, dict[str, int]] = {}
        for configuration in configurations:
            for user, counts in shortfalls(
                self.population(configuration), self.samples.classes, least
            ).items():
                known = found.setdefault(user, {})
                known |= {name: min(count, known.get(name, count)) for name, count in counts.items()}
        return {user: found[user] for user in self.samples.groups(self.axis) if user in found}

    def prepare(self, configuration: Configuration, split: Split) -> Prepared:
        population, sequences = self.population(configuration), self.material.sequences(configuration)
        sides = deal(population, split.training, split.users, split.user, (split.seed, split.iteration))
        masks = {fmt.HELDOUT: sides.test, CALIBRATION: sides.calibration}
        if sides.user_calibration is not None:
            masks[USER_CALIBRATION] = sides.user_calibration
        scored = {name: population.windows[mask] for name, mask in masks.items()}
        train, stopping = self._training_sides(configuration, population.windows[sides.train], split)
        _require_windows(
            split, train, scored | ({"stopping": stopping} if configuration.model.is_network else {})
        )
        require_apart(str(split), [train, stopping, *scored.values()], population.length)

        samples, scorers = self.samples, {}
        for name, windows in scored.items():
            users = [population.users[code] for code in np.unique(population.user[masks[name]])]
            recordings = samples.having(self.axis, users)
            data = scored_windows(samples, sequences, windows, recordings, samples.classes, population.length)
            scorers[name] = scorer(samples, data, name, samples.classes, {}, None)
        starts = {name: windows.starts for name, windows in scored.items()}
        return Prepared(
            Task(configuration, sequences.values, len(samples.classes), train, stopping, starts, True),
            0.0,
            lambda predictions: {name: scorers[name](answer) for name, answer in predictions.items()},
        )

    def _training_sides(
        self, configuration: Configuration, windows: Windows, split: Split
    ) -> tuple[Windows, Windows]:
        if not (configuration.model.is_network and len(windows)):
            return windows, windows[np.zeros(len(windows), dtype=bool)]
        sequences = self.material.sequences(configuration)
        recording = sequences.recording_at(windows.starts)
        if split.training != USER_ADAPTIVE:
            return cut_stopping(windows, recording, configuration.window.length, int(split.hash, 16))
        # All of the user's part must train: a stopping set of whole recordings could take it away.
        own = self.samples.having(self.axis, [split.user or ""])[recording]
        train, stopping = cut_stopping(
            windows[~own], recording[~own], configuration.window.length, int(split.hash, 16)
        )
        return windows[own | np.isin(windows.starts, train.starts)], stopping


def _require_windows(split: Split, train: Windows, others: Mapping[str, Windows]) -> None:
    lacking: Sequence[str] = [f"no {name} window" for name, windows in others.items() if not len(windows)]
    if len(np.unique(train.labels)) < 2:
        lacking = ["training windows of fewer than two classes"]
    if lacking:
        raise ConfigError(
            f"{split} has {listed(lacking)}. Raise conformal.min_examples, or shorten window.length."
        )
