"""A stored study, as an analyst reads it."""

from collections.abc import Hashable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from . import transfer
from .errors import AnalysisError
from .matched import binding_measure, declared_rows
from .store import format as fmt
from .store.declaration import Declaration
from .store.record import RunRecord
from .store.scoring import Scoring
from .store.snapshot import Snapshot
from .store.source import Source, open_source
from .verdict import Verdict, judge


class Study:
    """Every call sees the store as it is now, also while the study runs. Reading changes nothing."""

    def __init__(self, source: Source, folder: Path | None = None) -> None:
        self.source, self.folder = source, folder
        self._documents: dict[str, Any] = {}
        self._latest: tuple[Hashable, Snapshot] | None = None

    @classmethod
    def open(cls, where: str | PathLike[str], experiment: str | None = None) -> "Study":
        """`where` is a study's folder, or a tracking URI with the name of the `experiment`."""
        return cls(*open_source(where, experiment))

    def __repr__(self) -> str:
        return f"Study({self.name!r}, {len(self.snapshot().trainings)} runs)"

    @property
    def name(self) -> str:
        return self.source.name

    def snapshot(self) -> Snapshot:
        """The store at this moment. It is read again only if it may have changed."""
        revision = self.source.revision()
        if self._latest is None or revision is None or revision != self._latest[0]:
            self._latest = (revision, Snapshot(self.source, self._documents))
        return self._latest[1]

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each scoring of each whole run, and one for each pruned run."""
        return self.snapshot().table.copy()

    @property
    def declaration(self) -> Declaration | None:
        """The latest, which the verdict judges."""
        return self.snapshot().declaration

    def verdict(self) -> Verdict:
        return judge(self.snapshot())

    def record(self, run_id: str) -> RunRecord:
        return self.snapshot().record(self._rows(run_id)["run_id"].iloc[0])

    def scoring(self, run_id: str, scored_on: str = fmt.HELDOUT) -> Scoring:
        rows = self._rows(run_id)
        keys = dict(zip(rows["scored_on"], rows["scoring"], strict=True))
        if str(scored_on) not in keys:
            raise AnalysisError(f'Run {run_id} was not scored on "{scored_on}", only on {", ".join(keys)}.')
        return self.snapshot().scoring(rows["run_id"].iloc[0], keys[str(scored_on)])

    def confusion(self, run_id: str, scored_on: str = fmt.HELDOUT) -> pd.DataFrame:
        """Rows are true classes, those never trained last; columns are the trained classes."""
        return self.scoring(run_id, scored_on).confusion

    def curves(self, run_id: str) -> pd.DataFrame:
        """A row for each epoch. It also works for a run that is still training."""
        curves = {name: pd.Series(self.source.history(run_id, name), dtype=float) for name in fmt.CURVES}
        return pd.DataFrame(curves).sort_index().rename_axis("epoch")

    def optimism_gaps(self) -> pd.DataFrame:
        """A row for each structural stage: the median of random − stage over matched configurations."""
        return transfer.optimism_gaps(*self._declared())

    def rank_transfer(self) -> pd.DataFrame:
        """Spearman's ρ between each two stages, over all configurations and over two subsets."""
        return transfer.rank_transfer(*self._declared())

    def _declared(self) -> tuple[pd.DataFrame, str, list[str]]:
        """The rows on the latest declaration's data and splits, its measure and its stages."""
        snapshot = self.snapshot()
        declaration = snapshot.declaration
        stages = [stage.name for stage in declaration.stages] if declaration else []
        return declared_rows(snapshot.table, declaration), binding_measure(declaration), stages

    def _rows(self, run_id: str) -> pd.DataFrame:
        """The start of an id is enough, if only one run has it."""
        table = self.snapshot().table
        rows = table.loc[table["run_id"].astype(str).str.startswith(run_id)]
        if (found := rows["run_id"].nunique()) != 1:
            many = f"{found} runs whose ids begin with" if found else "no finished run"
            raise AnalysisError(f'The study "{self.name}" has {many} "{run_id}". See `study.runs` or the UI.')
        return rows
