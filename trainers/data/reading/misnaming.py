"""Rows of a table of intervals or events that match no recording: a mistake, or of data that are not read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ....common.spellings import folded
from ...errors import InputError

_SUFFIX = re.compile(r"\.(csv|tsv|txt|dat|parquet|xlsx|json|edf|npy|mat)$", re.IGNORECASE)
_FEWEST_OWNERS = 3  # fewer people may have other names for their recordings by chance
_ONE_NAME = "If those are one, give them one name. If not, remove those rows."

Names = tuple[str, ...]  # one for each of the columns


@dataclass(frozen=True)
class Strangers:
    """The names in a table that no recording has. Rows that are misnamed would drop out of the verdict."""

    table: str
    columns: Sequence[str]  # that name a recording
    rows: Mapping[Names, int]  # the first of each

    def refuse_misnamed(self, listed: Sequence[Names], unlisted: Sequence[Names]) -> None:
        """The recordings are `listed` if the table has rows of them."""
        self._refuse_nameless()
        self._refuse_kin(unlisted)
        self._refuse_respelt(listed)
        for column in ("recording", "file"):
            if {"subject", column} <= set(self.columns):
                self._refuse_other_owner(self.columns.index(column), listed)

    def _refuse_nameless(self) -> None:
        """A spreadsheet saves merged cells as empty ones, in all rows but their first."""
        for names, row in self.rows.items():
            if "" in names:
                raise InputError(
                    f"{self.table}, row {row} has no {self.columns[names.index('')]}, so it would be passed "
                    "over. Fill that in for every row, also where cells were merged."
                )

    def _refuse_kin(self, unlisted: Sequence[Names]) -> None:
        """A recording may have no rows, unless a stranger is of its person or bears its numbers."""
        by_kin = {self._kin(names): names for names in self.rows}
        for names in unlisted:
            if stranger := by_kin.get(self._kin(names)):
                raise InputError(
                    f"{self.table} has rows of {'/'.join(stranger)}, which match no data, and none of the "
                    f"recording {'/'.join(names)}. {_ONE_NAME}"
                )

    def _kin(self, names: Names) -> object:
        if "subject" in self.columns:
            return names[self.columns.index("subject")]
        return tuple(int(digits) for digits in re.findall(r"\d+", " ".join(names))) or folded("".join(names))

    def _refuse_respelt(self, listed: Sequence[Names]) -> None:
        """Some of a recording's rows would drop out, as those of a class that another tool added."""
        by_spelling = {self._spelling(names): names for names in self.rows}
        for names in listed:
            if stranger := by_spelling.get(self._spelling(names)):
                raise InputError(
                    f"{self.table} has rows of {'/'.join(stranger)}, which match no data, beside those of "
                    f"{'/'.join(names)}. {_ONE_NAME}"
                )

    def _spelling(self, names: Names) -> Names:
        bare = (
            text if column == "file" else _SUFFIX.sub("", text)
            for column, text in zip(self.columns, names, strict=True)
        )
        return tuple(folded(text, zeros=True) for text in bare)

    def _refuse_other_owner(self, place: int, listed: Sequence[Names]) -> None:
        """Where each name in that column is one person's alone, a row that gives it to another is wrong."""
        subject = self.columns.index("subject")
        pairs = {(names[place], names[subject]) for names in listed}
        owners = dict(pairs)
        if len(owners) < len(pairs) or len(set(owners.values())) < _FEWEST_OWNERS:
            return
        for names, row in self.rows.items():
            owner = owners.get(names[place], names[subject])
            if owner != names[subject]:
                raise InputError(
                    f"{self.table}, row {row} gives {names[place]} to {names[subject]}, but in the data it "
                    f"is of {owner}. Correct such rows, or remove them."
                )
