"""What the reader skipped, mended, assumed, or could not decide."""

from collections import Counter

from ...errors import InputError, listed


class Ambiguous(InputError):
    """A file can be read in two ways. `setting` settles it, and `likely` is the value that `init` offers."""

    def __init__(self, message: str, setting: str = "", likely: str | bool = "") -> None:
        super().__init__(message)
        self.setting = setting
        self.likely = likely


class Journal:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._files_by_note: dict[str, dict[str, None]] = {}

    def count(self, what: str, number: int = 1) -> None:
        if number:
            self.counts[what] += int(number)

    def note(self, text: str, file: str | None = None) -> None:
        """The same note on a thousand files stands once."""
        files = self._files_by_note.setdefault(text, {})
        if file is not None:
            files[file] = None

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{listed(files, most=4)}: {text}" if files else text
            for text, files in self._files_by_note.items()
        )
