"""Ends the training of a claim that is certain to fail."""

from collections.abc import Iterator
from itertools import takewhile

from ...analysis.store import Declaration, Scoring, Snapshot
from ...analysis.verdict import Cell, Figures, Members, claims_of


class EarlyStop:
    """Follows a declaration's members as they finish, and tells which are no longer needed."""

    def __init__(self, snapshot: Snapshot, declaration: Declaration, wanted: bool) -> None:
        claims = claims_of(declaration) if wanted else []
        self._claims = [claim for claim in claims if claim.campaign is None]
        # For each claim and cell, the figures of its finished members by run key.
        self._finished = [[_stored(snapshot, cell) for cell in claim.cells] for claim in self._claims]

    def add(self, run_key: str, scoring: Scoring) -> None:
        """Takes a finished member's scoring of its held-out data."""
        for claim, finished in zip(self._claims, self._finished, strict=True):
            for cell, figures in zip(claim.cells, finished, strict=True):
                if run_key in cell.run_keys:
                    figures[run_key] = cell.figures(scoring)

    def stopped(self) -> Iterator[tuple[str, list[str]]]:
        """The title of each claim that is certain to fail, with the run keys that it still lacks."""
        for claim, finished in zip(self._claims, self._finished, strict=True):
            cells = list(zip(claim.cells, finished, strict=True))
            # Members count in their declared order, since collapsed runs finish first.
            first = [
                [figures[key] for key in takewhile(figures.__contains__, cell.run_keys)]
                for cell, figures in cells
            ]
            if claim.certain_to_fail(first):
                lacking = (key for cell, figures in cells for key in cell.run_keys if key not in figures)
                yield claim.title, list(dict.fromkeys(lacking))


def _stored(snapshot: Snapshot, cell: Cell) -> dict[str, Figures]:
    members = Members.of(snapshot, cell)
    return {run.run_key: row for run, row in zip(members.runs, members.measured(cell.rule), strict=True)}
