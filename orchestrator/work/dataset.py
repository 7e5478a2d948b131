"""A study's data, read once and cut on demand for each configuration and stage."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from cachetools import LRUCache

from ...analysis.store import Probe
from ...trainers import (
    CarriedFile,
    Configuration,
    IntArray,
    MissingGroup,
    Origins,
    Task,
    Watch,
    WindowSpec,
    listed,
)
from ...trainers.data import ROLES, Table
from ...trainers.data.checks import (
    Stretches,
    content_hashes,
    refuse_trained,
)
from ...trainers.data.examples import simulate_mine, watch_frame
from ...trainers.data.reading import Arrays, Readers, clock_rate, read_index, read_table, refuse_clocks
from ...trainers.data.signals import (
    BLOCK,
    RATE_RATIO,
    CutExamples,
    Examples,
    Profile,
    Samples,
    Sequences,
    Windows,
    examples_of,
    preparation_key,
    prepare,
)
from ...trainers.data.splits import (
    CAMPAIGN,
    Fold,
    Groups,
    Partition,
    partition,
    require_known_first,
    split_campaigns,
)
from ...trainers.data.table import Flaw
from ...trainers.recipes import check_features, trainer_for, tried
from ..config import ProtocolSpec, StudyConfig, remember_content
from ..errors import ConfigError
from .identity import config_hash
from .probes import common_levels
from .progress import ShownReaders

_MOST_WINDOWS = 2**25  # in the partitions that are kept


def _weight(partition: Partition) -> int:
    return min(max(partition.size, _MOST_WINDOWS // 256), _MOST_WINDOWS)


@dataclass(frozen=True, eq=False)
class Dataset:
    """The training campaigns and the later ones. Sequences and windows are cut when they are asked for."""

    samples: Samples
    later: Mapping[str, Samples]
    classes: tuple[str, ...]  # of all campaigns
    label_rules: Mapping[str, Any]
    recording_hashes: Mapping[str, str]
    stretches: Stretches
    simulated: bool
    other_clocks: tuple[str, ...]  # unread columns such as `date`, in whose order the rows do not stand
    tolerated: Groups | None = None  # class -> its neighbours
    # They are large, and a search comes back to them.
    _sequences: LRUCache[Any, Sequences] = field(default_factory=lambda: LRUCache(8), init=False)
    _examples: LRUCache[Any, Examples] = field(default_factory=lambda: LRUCache(8), init=False)
    _partitions: LRUCache[Any, Partition] = field(
        default_factory=lambda: LRUCache(_MOST_WINDOWS, _weight), init=False
    )
    _opened: dict[str, tuple[CarriedFile, ...]] = field(default_factory=dict, init=False)  # by what was tried
    _makes: dict[str, str | None] = field(default_factory=dict, init=False)
    _files: dict[str, CarriedFile] = field(default_factory=dict, init=False)  # by path

    @classmethod
    def planned(cls, config: StudyConfig, table: Table) -> "Dataset":
        """`of`, for new trainings. Those do not rest on a guess at which campaign is the first."""
        dataset = cls.of(config, table)
        if dataset.later and not config.protocol.campaign_order and CAMPAIGN not in config.protocol.holdout:
            require_known_first(dataset.samples, dataset.later)
        return dataset

    @classmethod
    def of(cls, config: StudyConfig, table: Table, by_campaign: bool = True) -> "Dataset":
        """Refuses a channel that is a clock, and copied recordings. Without `by_campaign`, all train."""
        refuse_clocks(table, config.data)
        protocol = config.protocol
        everything = Samples.of(table)
        training, later = everything, {}
        if by_campaign:
            training, later = split_campaigns(
                everything, protocol.holdout.get(CAMPAIGN), protocol.campaign_order
            )
        if later and table.ids is not None:
            raise ConfigError(
                f"{table.source} has the later campaigns {listed(later)}, but a command leaves no model "
                "for them. Hold them out as a group: set data.columns.year=campaign and "
                'data.columns.campaign="", put year in protocol.axes, and those in protocol.holdout.year.'
            )
        hashes = content_hashes(training)
        stretches = Stretches.of(training)
        for samples in later.values():
            refuse_trained(samples, hashes, stretches)
        if later:
            profile = Profile.of(training)
            later = {name: profile.suited(samples) for name, samples in later.items()}
        rules = config.data.label_rules(training.groups(CAMPAIGN))
        if config.loader:
            rules |= {"loader": [config.loader.target, config.loader.digest]}
        clocks = table.having(Flaw.UNORDERED)
        return cls(training, later, everything.classes, rules, hashes, stretches, table.simulated, clocks)

    @cached_property
    def probe(self) -> Probe:
        """One without answers, whose made-up values lie where these recordings' do."""
        values = self.samples.values[:: len(self.samples) // 20_000 + 1]
        low, high = np.nan_to_num(
            pd.DataFrame(np.where(np.isfinite(values), values, np.nan)).quantile([0.02, 0.98]).to_numpy()
        )
        low, high = (tuple(float(f"{value:.4g}") for value in ends) for ends in (low, high))
        levels = tuple(map(common_levels, values.T))
        return Probe(low, high, levels=levels if any(levels) else ())

    def config_hash(self, configuration: Configuration) -> str:
        return config_hash(configuration, self.samples.channels, self.label_rules)

    def settled(self, configuration: Configuration) -> Configuration:
        """The configuration as it is hashed and trained.

        The data show whether its windows are given. A trial of the user's code shows which files that opens,
        and what kind of model a function makes.
        """
        configuration = replace(configuration, window=self._settled_window(configuration))
        if not configuration.codes:
            return configuration
        features = self._try_features(configuration)
        model = self._try_model(configuration, features)
        files = sorted({*self._opened[features], *self._opened[model]}, key=lambda file: file.path)
        remember_content(file.hash for file in files)
        configuration = replace(configuration, model=replace(configuration.model, makes=self._makes[model]))
        return configuration.with_codes(files=tuple(files))

    def _try_features(self, configuration: Configuration) -> str:
        """Gives the key under which their trial is kept."""
        key = preparation_key(configuration)
        if key not in self._opened:
            watch = Watch()
            self._sequences[self.samples, key] = prepare(self.samples, configuration.with_codes(watch=watch))
            if configuration.features.code is not None:
                raw = Configuration(configuration.rules, window=configuration.window)
                watch = check_features(configuration, self.sequences(raw), watch)
            self._opened[key] = watch.files(self._files)
        return key

    def _try_model(self, configuration: Configuration, features: str) -> str:
        """Gives the key under which its trial is kept."""
        key = repr((features, configuration.model, configuration.train.parts, configuration.window.length))
        if key not in self._opened:
            windows = self.examples(configuration).labelled
            task = self.task(configuration, self.samples.classes, windows, windows, {})
            self._makes[key], watch = tried(task) if len(windows) else (None, Watch())
            self._opened[key] = watch.files(self._files)
        return key

    def _settled_window(self, configuration: Configuration) -> WindowSpec:
        """`given` stands only where sliding would give other examples. One training has one hash."""
        sliding = replace(configuration.window, given=None)
        if configuration.window.given is False or self.samples.cuts is None:
            return sliding
        given = replace(sliding, given=True, step=sliding.length, label="pure")
        slid = self.examples(Configuration(configuration.rules, window=sliding))
        cut = self.examples(Configuration(configuration.rules, window=given))
        if not isinstance(cut, CutExamples):
            return sliding
        same = np.array_equal(astuple(slid.every)[:2], astuple(cut.every)[:2])
        same = same and len(cut.every) == len(self.samples.cuts)
        return sliding if same else given

    def task(
        self,
        configuration: Configuration,
        trained: tuple[str, ...],
        train: Windows,
        stopping: Windows,
        scored: Mapping[str, IntArray],
    ) -> Task:
        """The task on these windows of the configuration's sequences."""
        cut = self.sequences(configuration)
        origins = Origins(cut.bounds, cut.recording, self.samples.recordings)
        return Task(
            configuration,
            cut.values,
            len(trained),
            train,
            stopping,
            scored,
            channels=cut.channels,
            trained=trained,
            origins=origins,
        )

    def sequences(self, configuration: Configuration, samples: Samples | None = None) -> Sequences:
        """The configuration's sequences of the training campaigns, or of a later one's `samples`."""
        samples = self.samples if samples is None else samples
        key = (samples, preparation_key(configuration))
        if key not in self._sequences:
            self._sequences[key] = prepare(samples, configuration)
        return self._sequences[key]

    def examples(self, configuration: Configuration, samples: Samples | None = None) -> Examples:
        """The configuration's examples of the training campaigns, or of a later one's `samples`."""
        samples = self.samples if samples is None else samples
        key = (samples, preparation_key(configuration), configuration.window)
        if key not in self._examples:
            sequences = self.sequences(configuration, samples)
            self._examples[key] = examples_of(samples, sequences, configuration.window)
        return self._examples[key]

    def partition(self, configuration: Configuration, fold: Fold) -> Partition:
        """The configuration's examples on each side of the fold."""
        key = (partition_key(configuration), fold.split)
        if key not in self._partitions:
            stops_on = trainer_for(configuration).stops_on
            self._partitions[key] = partition(self.examples(configuration), fold, stops_on)
        return self._partitions[key]


def partition_key(configuration: Configuration) -> str:
    """Configurations with the same key have the same windows on each side, whatever their features."""
    return repr((configuration.rules, configuration.window, trainer_for(configuration).stops_on))


def load_table(
    config: StudyConfig,
    frame: pd.DataFrame | None = None,
    labelled: bool = True,
    axes: Sequence[str] = (),
    readers: Readers | None = None,
) -> Table:
    """Reads the recordings that the config names. `frame` stands in for `data.path`; `axes` are further
    groups."""
    named = (
        *(config.protocol.axes or ()),
        *config.protocol.rotate,
        *filter(None, [config.protocol.population]),
        *(axis for axis in axes if axis not in ROLES),
    )
    axes = [axis for axis in dict.fromkeys(named) if axis not in ("recording", BLOCK)]
    if config.data.examples is not None:
        return read_index(config.data, axes)
    if frame is None and config.builtin is not None:
        simulated = config.builtin == "mine"
        table = read_table(
            config.data, axes, simulate_mine(config.simulation) if simulated else watch_frame()
        )
        source = "the simulated mine" if simulated else "the watch recordings"
        return replace(table, source=source, simulated=simulated, notes=())
    if frame is None and config.data.path is not None and config.data.path.name.endswith(Arrays.SUFFIX):
        return Arrays.read(config.data.path).table(config.data)
    if frame is None and config.data.path is None and config.data.manifest is None:
        raise ConfigError("data.path is not set. Name your recordings, or try `trueshift run example=watch`.")
    if not config.data.channels:
        raise ConfigError(
            "data.channels is not set. List the sensor columns, or let `trueshift init DATA` guess."
        )
    return read_table(
        config.data,
        axes,
        frame,
        labelled=labelled,
        loader=config.loader if frame is None else None,
        readers=readers or ShownReaders(),
    )


def load_like(
    config: StudyConfig, channels: tuple[str, ...], labelled: bool = True, frame: pd.DataFrame | None = None
) -> Table:
    """Other recordings, with the channels that a model was trained on and in their order.

    `data.channels` may be overridden with this file's own names for them. A group column may be lacking.
    """
    config = config if config.data.channels else replace(config, data=replace(config.data, channels=channels))
    try:
        table = load_table(config, frame, labelled)
    except MissingGroup as error:
        if error.role == "label":
            raise
        columns = {role: name for role, name in config.data.columns.items() if role != error.role}
        axes = tuple(axis for axis in config.protocol.axes or () if axis != error.role)
        protocol = replace(
            config.protocol,
            axes=axes or None,
            rotate=(),
            population=None,
            share=ProtocolSpec.share,
            learning_curve=False,
            folds=ProtocolSpec.folds,
            develop_on=(),
            require=(),
        )
        fewer = replace(config, protocol=protocol, data=replace(config.data, columns=columns))
        return load_like(fewer, channels, labelled, frame)
    if len(table.channels) != len(channels):
        raise ConfigError(
            f"data.channels gives {listed(table.channels)}, but the model needs {listed(channels)}."
        )
    if "data.row_rate" not in config.overridden:
        _require_same_rate(config, frame)
    return replace(table, channels=channels)


def _require_same_rate(config: StudyConfig, frame: pd.DataFrame | None) -> None:
    """The study's rows were timed by counting them. Later ones may have a clock that says otherwise."""
    counted = config.data.row_rate
    if counted is None:
        return
    rate = clock_rate(config.data, frame, config.loader if frame is None else None)
    if rate is not None and max(rate / counted, counted / rate) > RATE_RATIO:
        raise ConfigError(
            f"The study timed its rows by counting them at {counted:g} Hz, but these have a clock that gives "
            f"{rate:.3g} Hz. Add data.row_rate=null to go by the clock, or data.row_rate={counted:g} if it "
            "is wrong."
        )


def require_trained(samples: Samples, fingerprint: str) -> None:
    """Refuses recordings other than those that the run was trained on."""
    if samples.fingerprint != fingerprint:
        raise ConfigError(
            f"{samples.source} is not what the run was trained on: its content differs, or its labels do. "
            "Restore them, or give --data if they have moved."
        )
