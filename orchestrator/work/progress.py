"""Shows how the reading of large data gets on."""

from collections.abc import Iterator, Sequence

from ...trainers.data.reading import Errand, Fetch, Readers, Reading
from ..console import progress_bar, say


class ShownReaders(Readers):
    """Read in this process, with a bar, and name each long step."""

    def read(self, fetch: Fetch, errands: Sequence[Errand]) -> Iterator[Reading | None]:
        if not errands:
            return
        with progress_bar("files") as bar:
            bar.change(total=len(errands))
            for reading in self.fetched(fetch, errands):
                bar.change(done=1)
                yield reading

    def fetched(self, fetch: Fetch, errands: Sequence[Errand]) -> Iterator[Reading | None]:
        """As `read`, without the bar."""
        return super().read(fetch, errands)

    def announce(self, step: str) -> None:
        say(f"{step}.")
