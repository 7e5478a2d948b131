"""Sets scored signals against the training ones.

That takes their windows, which are private. So the driver stores the result, for all other readers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AnalysisError
from ..stats import FEWEST_WINDOWS
from ..store import Comparison, DeclaredFold, Scoring, Signals, Snapshot, StoredRun, from_json
from ..store import format as fmt
from ..tables import HELDOUT
from .tables import data_of, signals_of

_MOST_CHANNELS = 6


@dataclass(frozen=True)
class Sides:
    """The recordings that a run was trained on, and those of one of its scorings."""

    snapshot: Snapshot
    run: StoredRun
    fold: DeclaredFold
    key: str
    scoring: Scoring

    @property
    def file(self) -> str:
        """The name under which their comparison is stored. It is the same for all runs of an ensemble."""
        data = data_of(self.snapshot, self.run, self.key)
        scored = self._scored_recordings().to_numpy().tolist()
        return fmt.comparison_file(self.run.config_hash, self.run.data, self.run.tags["split"], data, scored)

    def stored(self) -> Comparison | None:
        """Their comparison as the store has it."""
        data = self.snapshot.shared_file(self.file)
        return None if data is None else from_json(Comparison, data)

    def compared(self) -> Comparison | None:
        """Their comparison from the scored windows. None if the reader may not see those."""
        new = signals_of(self.snapshot, self.run, self.key)
        old = signals_of(self.snapshot, self.run, HELDOUT)
        if new is None:
            return None
        try:
            return self._with_figures(new) if old is None else self._with_windows(new, old)
        except AnalysisError as error:
            return Comparison(obstacle=str(error))

    def _with_windows(self, new: Signals, old: Signals) -> Comparison:
        training, scored = _trained_on(old, self.fold), self._among(new)
        labels = pd.Index(old.about.classes).get_indexer(list(new.about.classes))[new.labels]
        known = old.known(training, by_class=True)
        shifts = known.compare(new.used[scored], new.groups.loc[scored], new.rates[scored], labels[scored])
        named = [name for shift in shifts for cause in shift.causes for name in cause.channels]
        used = [old.about.channels[n] for n in old.about.used]
        channels = sorted(list(dict.fromkeys([*named, *used]))[:_MOST_CHANNELS], key=used.index)
        quantiles = [*_quantiles("training", old, training, channels)]
        quantiles += _quantiles("held out", new, scored, channels)
        return Comparison(tuple(shifts), tuple(channels), tuple(quantiles))

    def _with_figures(self, new: Signals) -> Comparison | None:
        """As `drift` does it, for a later campaign that someone other than the owner has scored."""
        known = self.snapshot.known(self.run.data or "", self.run.config_hash)
        if known is None:
            return None
        scored = self._among(new)
        shifts = known.compare(new.used[scored], new.groups.loc[scored], new.rates[scored])
        return Comparison(tuple(shifts), tuple(known.channels[:_MOST_CHANNELS].tolist()))

    def _scored_recordings(self) -> pd.DataFrame:
        recordings = pd.DataFrame(dict(self.scoring.about.recordings))
        return recordings.iloc[np.unique(self.scoring.arrays["recording"])]

    def _among(self, signals: Signals) -> Any:
        """The windows of the scored recordings."""
        scored = self._scored_recordings()
        windows = pd.MultiIndex.from_frame(signals.groups.loc[:, list(scored)])
        return windows.isin(pd.MultiIndex.from_frame(scored))


def _trained_on(signals: Signals, fold: DeclaredFold) -> Any:
    """A held-out group that is not scored stands in neither `seen` nor `held_out`."""
    groups = signals.groups
    rows = np.ones(len(signals.labels), dtype=bool)
    for axis, seen in fold.seen.items():
        rows &= groups[axis].isin(seen).to_numpy()
    for axis, names in (*fold.held_out.items(), *fold.selection.items()):
        rows &= ~groups[axis].isin(names).to_numpy()
    return rows


def _quantiles(
    side: str, signals: Signals, rows: Any, channels: Sequence[str]
) -> Iterator[tuple[str, str, str, float, float, float]]:
    """Those of a class with only a few windows would be those windows."""
    for code in np.unique(signals.labels[rows]):
        windows = signals.windows[rows & (signals.labels == code)]
        if len(windows) < FEWEST_WINDOWS:
            continue
        for name in channels:
            exact = np.quantile(windows[:, :, signals.about.channels.index(name)], [0.05, 0.5, 0.95])
            low, median, high = (float(f"{value:.4g}") for value in exact)
            yield side, signals.about.classes[code], name, low, median, high
