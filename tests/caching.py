"""Makes a few small files count as large data, so that they take every path of the cache."""

from trueshift.trainers.data import cache, pieces
from trueshift.trainers.data.reading import keeping


def as_large(patch):
    patch.setattr(keeping, "MANY_FILES", 1)
    patch.setattr(keeping, "_HELD_BYTES", 4000)
    patch.setattr(pieces, "PIECE", 499)
    patch.setattr(pieces, "MOST_HELD", 1000)
    patch.setattr(cache, "_SMALLEST_MAPPED", 16)


def files_read(patch):
    """A list that gains the name of each file that is read."""
    names = []
    read_source = keeping.read_source

    def counted(source, *more):
        names.append(source.name)
        return read_source(source, *more)

    patch.setattr(keeping, "read_source", counted)
    return names


def write_each(frame, folder):
    """A CSV file for each recording. Their names sort otherwise than the recordings do."""
    folder.mkdir(exist_ok=True)
    for name, rows in frame.groupby("recording"):
        rows.to_csv(folder / f"{name[::-1]}.csv", index=False)
    return folder
