"""The trainings that a conformal study asks for. Planning writes nothing."""

import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product

import pandas as pd

from ...analysis.conformal import CONFORMAL, STRATEGIES, ConformalDeclaration, DeclaredModel
from ...trainers import Configuration, listed
from ...trainers.data.splits import (
    CAMPAIGN,
    MIXED,
    USER_DEPENDENT,
    UserFold,
    group_fold,
    shortfalls,
    user_windows,
)
from ...trainers.recipes import trainer_for
from ..config import MOST_RUNS, StudyConfig, recordable
from ..errors import ConfigError
from ..search import Space
from ..work import Dataset, PlannedRun, load_table, plan_runs, run_key
from .checks import check_runs, require_few_runs
from .declaring import guard_folds


@dataclass(frozen=True)
class ConformalPlan:
    """The users, models and folds of a conformal study."""

    config: StudyConfig
    dataset: Dataset
    configurations: Mapping[str, Configuration]  # by config hash
    users: tuple[str, ...]
    left_out: Mapping[str, Mapping[str, int]]  # user -> class -> examples
    leaks: tuple[str, ...]

    @classmethod
    def of(cls, config: StudyConfig, frame: pd.DataFrame | None) -> "ConformalPlan":
        """A user who falls short under one configuration is left out of all, so that models compare."""
        if config.search.adaptive or config.search.hours:
            raise ConfigError(
                "`trueshift conformal` compares a fixed list of models, so it takes neither search=tpe, a "
                "searcher nor search.hours. Use search=grid, or search=random with search.budget."
            )
        if config.data.target:
            raise ConfigError("Prediction sets are sets of classes, and data.columns.target has none.")
        if config.protocol.support:
            raise ConfigError("protocol.support has no effect on prediction sets. Leave it out.")
        axis = config.conformal.user
        dataset = Dataset.of(config, load_table(config, frame, axes=[axis]), by_campaign=axis != CAMPAIGN)
        samples = dataset.samples
        everyone = samples.groups(axis)
        if not everyone:
            raise ConfigError(
                f'conformal.user is "{axis}", but {samples.source} has no such column. '
                f"Name the users' column in data.columns.{axis}, or set conformal.user."
            )
        each_alone = [group_fold(samples, {axis: (user,)}, {}, 0) for user in everyone]
        findings = [finding for of_fold in guard_folds(config, samples, each_alone) for finding in of_fold]
        configurations = dict(islice(Space(config, dataset), MOST_RUNS + 1))
        short: defaultdict[str, dict[str, int]] = defaultdict(dict)
        for configuration in configurations.values():
            cohort = user_windows(dataset.examples(configuration), axis)
            for user, counts in shortfalls(cohort, samples.classes, config.conformal.min_examples).items():
                short[user] |= {
                    name: min(count, short[user].get(name, count)) for name, count in counts.items()
                }
        return cls(
            config=config,
            dataset=dataset,
            configurations=configurations,
            users=tuple(user for user in everyone if user not in short),
            left_out={user: short[user] for user in everyone if user in short},
            leaks=tuple(dict.fromkeys(finding.text for finding in findings if finding.blocks)),
        )

    @property
    def strategies(self) -> tuple[str, ...]:
        """Those that are asked for, in their usual order."""
        return tuple(name for name in STRATEGIES if name in self.config.conformal.strategies)

    @property
    def trainings(self) -> list[str]:
        """The kinds of training that they need. Two strategies may share one."""
        return list(dict.fromkeys(STRATEGIES[name][0] for name in self.strategies))

    @cached_property
    def folds(self) -> list[list[UserFold]]:
        """Of each iteration."""
        spec = self.config.conformal
        tested = [
            (training, user)
            for training in self.trainings
            for user in ([None] if training == MIXED else self.users)
        ]
        require_few_runs(
            len(tested) * len(self.configurations) * spec.iterations, "Lower conformal.iterations."
        )
        return [
            [
                UserFold.of(self.dataset.samples, training, spec.user, self.users, user, spec.seed, iteration)
                for training, user in tested
            ]
            for iteration in range(spec.iterations)
        ]

    def check(self) -> None:
        """Refuses now what would otherwise fail in a worker."""
        self._check_users()
        configurations = list(self.configurations.values())
        if any(trainer_for(one).stops_on == "heldout" for one in configurations):
            raise ConfigError(
                "train.stop_on is heldout, which lets the test windows steer the training. Remove it."
            )
        check_runs(self.dataset, configurations, self.folds[0], self.config.cluster)

    def declaration(self, earlier: ConformalDeclaration | None) -> ConformalDeclaration:
        """What is stored before it trains. It keeps the salt of an `earlier` one, and so its seeds."""
        spec = self.config.conformal
        samples = self.dataset.samples
        notes = list(self.leaks)
        if later := self.dataset.later:
            notes.insert(
                0, f"Later campaigns ({listed(later)}) are unused. protocol.holdout.campaign=[] adds them."
            )
        return ConformalDeclaration(
            config=self.config.stored(),
            source=samples.source,
            data=samples.fingerprint,
            simulated=self.dataset.simulated,
            classes=samples.classes,
            axis=self.config.conformal.user,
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
            notes=tuple(notes),
        )

    def runs(self, number: int, salt: int) -> Iterator[PlannedRun]:
        """Iteration by iteration, so that an interrupted study already has whole ones to show."""
        for iteration, folds in enumerate(self.folds):
            for configuration, fold in product(self.configurations.values(), folds):
                yield from plan_runs(
                    self.dataset, configuration, fold, CONFORMAL, number, salt, {iteration: None}
                )

    def _model(self, name: str, title: str) -> DeclaredModel:
        def key(fold: UserFold) -> str:
            return run_key(
                name, self.dataset.samples.fingerprint, fold.split, CONFORMAL, fold.iteration, None
            )

        runs = {
            training: tuple(
                tuple(key(fold) for fold in folds if fold.name == training) for folds in self.folds
            )
            for training in self.trainings
        }
        return DeclaredModel(
            name=title, config_hash=name, overlap=self.configurations[name].window.overlap, runs=runs
        )

    def _check_users(self) -> None:
        if len(self.users) >= (1 if set(self.trainings) <= {MIXED, USER_DEPENDENT} else 2):
            return
        alone = " With one user, set conformal.strategies=[user_dependent]." if self.users else ""
        if not self.left_out:
            raise ConfigError(
                f"{self.dataset.samples.source} has one {self.config.conformal.user} only.{alone}"
            )
        scarce = Counter(name for counts in self.left_out.values() for name in counts).most_common()
        raise ConfigError(
            f"conformal.min_examples={self.config.conformal.min_examples} leaves {len(self.users)} of "
            f"{len(self.users) + len(self.left_out)} users. Too few windows that share no sample have "
            f"{listed((f'{name} ({count} users)' for name, count in scarce), 6)}. Lower it, shorten "
            f"window.length, or merge rare classes with data.label_map.{alone}"
        )


def _titles(configurations: Mapping[str, Configuration]) -> dict[str, str]:
    """By config hash: the model's name, and the values in which it differs from others of that name."""
    values = {
        name: recordable(trainer_for(configuration).hyperparameters())
        for name, configuration in configurations.items()
    }
    titles = {}
    for family in dict.fromkeys(configuration.model.name for configuration in configurations.values()):
        kin = {name: settings for name, settings in values.items() if settings["model.name"] == family}
        keys = dict.fromkeys(key for settings in kin.values() for key in settings)
        varied = [key for key in keys if len({repr(settings.get(key)) for settings in kin.values()}) > 1]
        for name, settings in kin.items():
            titles[name] = " ".join(
                [family, *(f"{key}={settings[key]}" for key in varied if key in settings)]
            )
    return {name: titles[name] for name in configurations}
