"""The trainings that a conformal study asks for. Planning writes nothing."""

import secrets
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice

from ...analysis.conformal.declaration import ROLE, STRATEGIES, ConformalDeclaration, DeclaredModel
from ...analysis.store.record import RunRecord
from ...trainers.configuration import Configuration
from ...trainers.data.strategies import MIXED, USER_DEPENDENT
from ...trainers.wording import listed
from ..bundles import Bundle
from ..config.config import Config
from ..config.sections import MOST_RUNS
from ..errors import ConfigError
from ..identity import run_key, salted_seed
from ..points import listed_configurations
from .cohort import Cohort, Split

_MOST_TRIED = 50


@dataclass(frozen=True)
class ConformalPlan:
    config: Config
    cohort: Cohort
    configurations: Mapping[str, Configuration]  # by config hash
    users: tuple[str, ...]
    left_out: Mapping[str, Mapping[str, int]]

    @classmethod
    def of(cls, config: Config, cohort: Cohort) -> "ConformalPlan":
        if config.search.method == "tpe" or config.search.hours:
            raise ConfigError(
                "`trueshift conformal` compares a fixed list of models, so it takes neither search=tpe nor "
                "search.hours. Use search=grid, or search=random with search.budget."
            )
        configurations = dict(islice(listed_configurations(config, cohort.material), MOST_RUNS + 1))
        left_out = cohort.left_out(configurations.values(), config.conformal.min_examples)
        users = tuple(user for user in cohort.samples.groups(cohort.axis) if user not in left_out)
        return cls(config, cohort, configurations, users, left_out)

    @property
    def strategies(self) -> tuple[str, ...]:
        return tuple(name for name in STRATEGIES if name in self.config.conformal.strategies)

    @property
    def trainings(self) -> list[str]:
        return list(dict.fromkeys(STRATEGIES[name][0] for name in self.strategies))

    def splits(self, training: str, iteration: int) -> list[Split]:
        return [
            Split(training, self.cohort.axis, self.users, user, self.config.conformal.seed, iteration)
            for user in ([None] if training == MIXED else self.users)
        ]

    def check(self) -> None:
        """Refuses now what would otherwise fail in a worker."""
        from ...trainers.preflight import try_model

        self._check_users()
        first = [split for training in self.trainings for split in self.splits(training, 0)]
        if (runs := len(first) * len(self.configurations) * self.config.conformal.iterations) > MOST_RUNS:
            raise ConfigError(
                f"The study asks for {runs:,} runs, but the limit is {MOST_RUNS:,}. "
                "Lower conformal.iterations."
            )
        cut = set()
        for place, configuration in enumerate(self.configurations.values()):
            model = configuration.model
            if model.is_network and configuration.train.stop_on == "heldout":
                raise ConfigError(
                    "train.stop_on is heldout, which lets the test windows steer the training. Remove it."
                )
            if (shape := (configuration.rules, configuration.window, model.is_network)) not in cut:
                cut.add(shape)
                for split in first:
                    self.cohort.prepare(configuration, split)
            if place < _MOST_TRIED and (model.code is not None or not model.is_network):
                try_model(self.cohort.prepare(configuration, first[0]).task)

    def declaration(self, earlier: ConformalDeclaration | None) -> ConformalDeclaration:
        spec, samples, later = self.config.conformal, self.cohort.samples, self.cohort.material.later
        unused = f"Later campaigns ({listed(later)}) are unused. protocol.holdout.campaign=[] adds them."
        return ConformalDeclaration(
            config=self.config.stored(),
            source=samples.source,
            data=samples.fingerprint,
            simulated=self.cohort.material.simulated,
            classes=samples.classes,
            axis=self.cohort.axis,
            users=self.users,
            min_examples=spec.min_examples,
            left_out=self.left_out,
            strategies=self.strategies,
            iterations=spec.iterations,
            confidence=spec.confidence,
            class_conditional=spec.class_conditional,
            seed=spec.seed,
            salt=earlier.salt if earlier else secrets.randbits(63),
            models=tuple(self._model(name, title) for name, title in _titles(self.configurations).items()),
            notes=(unused,) if later else (),
        )

    def bundles(self, number: int, salt: int) -> Iterator[Bundle]:
        """Iteration by iteration, so that an interrupted study already has whole ones to show."""
        for iteration in range(self.config.conformal.iterations):
            splits = [split for training in self.trainings for split in self.splits(training, iteration)]
            for name, configuration in self.configurations.items():
                for split in splits:
                    record = self._record(name, split, number, salt)
                    yield Bundle(configuration, (record,), partial(self.cohort.prepare, configuration, split))

    def _key(self, name: str, split: Split) -> str:
        return run_key(name, self.cohort.samples.fingerprint, split.hash, ROLE, split.iteration, None)

    def _record(self, name: str, split: Split, number: int, salt: int) -> RunRecord:
        samples, configuration, key = self.cohort.samples, self.configurations[name], self._key(name, split)
        return RunRecord(
            run_key=key,
            config_hash=name,
            stage=split.training,
            role=ROLE,
            repeat=split.iteration,
            seed=salted_seed(salt, key),
            data=samples.fingerprint,
            split=split.hash,
            declaration=number,
            hyperparameters=configuration.hyperparameters(),
            channels=samples.channels,
            classes=samples.classes,
            held_out={} if split.user is None else {split.axis: (split.user,)},
            overlap=configuration.window.overlap,
        )

    def _model(self, name: str, title: str) -> DeclaredModel:
        runs = {
            training: tuple(
                tuple(self._key(name, split) for split in self.splits(training, iteration))
                for iteration in range(self.config.conformal.iterations)
            )
            for training in self.trainings
        }
        overlap = self.configurations[name].window.overlap
        return DeclaredModel(name=title, config_hash=name, overlap=overlap, runs=runs)

    def _check_users(self) -> None:
        if len(self.users) >= (1 if set(self.trainings) <= {MIXED, USER_DEPENDENT} else 2):
            return
        alone = " With one user, set conformal.strategies=[user_dependent]." * len(self.users)
        if not self.left_out:
            raise ConfigError(f"{self.cohort.samples.source} has one {self.cohort.axis} only.{alone}")
        scarce = Counter(name for counts in self.left_out.values() for name in counts).most_common()
        raise ConfigError(
            f"conformal.min_examples={self.config.conformal.min_examples} leaves {len(self.users)} of "
            f"{len(self.users) + len(self.left_out)} users. Too few windows that share no sample have "
            f"{listed((f'{name} ({count} users)' for name, count in scarce), 6)}. Lower it, shorten "
            f"window.length, or merge rare classes with data.label_map.{alone}"
        )


def _titles(configurations: Mapping[str, Configuration]) -> dict[str, str]:
    values, titles = {name: one.hyperparameters() for name, one in configurations.items()}, {}
    for family in dict.fromkeys(one.model.name for one in configurations.values()):
        kin = {name: own for name, own in values.items() if own["model.name"] == family}
        keys = dict.fromkeys(key for own in kin.values() for key in own)
        varied = [key for key in keys if len({repr(own.get(key)) for own in kin.values()}) > 1]
        for name, own in kin.items():
            titles[name] = " ".join([family, *(f"{key}={own[key]}" for key in varied if key in own)])
    return {name: titles[name] for name in configurations}
