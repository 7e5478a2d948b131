"""Words for the flaws that the reader saw: who dropped out of the data, and why."""

from collections.abc import Iterator

from ...errors import listed
from ..table import WALK, Concern, Flaw, Table


def lost_files(table: Table) -> Iterator[Concern]:
    """A file that another logger wrote is the likeliest to have shifted."""
    if files := table.having(Flaw.UNREAD):
        yield Concern(
            "unscored_group",
            f"Nothing was read from {listed(files, 4)}: there are no rows or none of the channels, or "
            "the name or the format does not fit data.path or the manifest. If the columns have other names, "
            "set data.rename. If the files may go, list them in data.exclude.",
            "files",
        )


def lost_labels(table: Table) -> Iterator[Concern]:
    """As where one session calls its label column otherwise, or one of its sensors stopped."""
    if recordings := table.having(Flaw.CUT_SHORT):
        yield Concern(
            "low_coverage",
            f"A sensor has no samples for most of the time, or of a class, in {listed(recordings, 4)}. That "
            "part is not scored. Leave the sensor out of data.channels, or accept this.",
            "sensors",
        )
    if groups := table.having(Flaw.UNGROUPED):
        empty = [role for role in (*table.groups, WALK) if f"rows without a {role} dropped" in table.counts]
        yield Concern(
            "unscored_group",
            f"Most rows of {listed(groups, 4)} are dropped, since they have no {listed(empty)}. "
            f'Fill that in, or ignore the column, as with data.columns.{empty[0]}="".',
            "groups",
        )
    if recordings := table.having(Flaw.UNLABELLED):
        yield Concern(
            "unscored_group",
            f"Nothing in the recordings {listed(recordings, 4)} has a label, so they are not scored. "
            "If their labels stand under another name, set data.rename. Look for rows that a table of labels "
            "or events lacks. If they have none, accept this.",
            "labels",
        )


def telling_units(table: Table) -> Iterator[Concern]:
    if channels := table.having(Flaw.UNITS):
        yield Concern(
            "label_in_channel",
            f"By their headers, the files of some classes give {listed(channels, 4)} in other units, which "
            "tells the label. Convert them.",
            "units",
        )
