"""What the reader skipped, mended, assumed, or could not decide."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from ...errors import InputError, Key, listed
from ..spec import EXCLUDE
from ..table import Flaw

EXCLUDED = "files excluded"  # a count
_MOST_SHOWN = 12


class Ambiguous(InputError):
    """A file can be read in two ways. The message's key settles it, and `init` offers the `likely` value."""

    def __init__(self, *pieces: str, likely: str | int | tuple[str, ...] = "") -> None:
        super().__init__(*pieces)
        self.likely = likely

    @property
    def setting(self) -> str:
        """That key's field in `DataSpec`."""
        return next(piece for piece in self.args if isinstance(piece, Key)).removeprefix("data.")


def together(faults: Mapping[str, InputError]) -> InputError:
    """One error for the faults of several files. Those that are equal, or that one setting mends, are
    told once."""
    if len(faults) == 1:
        return next(iter(faults.values()))
    alike: dict[object, list[str]] = defaultdict(list)
    for name, error in sorted(faults.items(), key=lambda item: not isinstance(item[1], Ambiguous)):
        alike[(error.setting, error.likely) if isinstance(error, Ambiguous) else str(error)].append(name)
    groups = list(alike.values())
    bullet = "\n- " if len(groups) > 1 else ""
    pieces = []
    for first, *others in groups[:_MOST_SHOWN]:
        also = f" The same holds for {listed(others, most=100)}." if others else ""
        if others and not isinstance(faults[first], Ambiguous):  # equal texts name no file
            also = f" This holds for {listed([first, *others], most=100)}."
        pieces += [bullet, *faults[first].args, also]
    if rest := [name for names in groups[_MOST_SHOWN:] for name in names]:
        pieces.append(f"\n- Also {listed(rest, most=100)}.")
    if len(groups) > 1:
        pieces = [f"{len(faults)} files cannot be read:", *pieces, "\nTo leave files out, set ", EXCLUDE, "."]
    first = faults[groups[0][0]]
    return Ambiguous(*pieces, likely=first.likely) if isinstance(first, Ambiguous) else InputError(*pieces)


class Journal:
    """Collects the counts and notes of a reading.

    A command without a config gives its `flags`, by the keys that they stand for. Notes then name those.
    """

    def __init__(self, flags: Mapping[str, str] | None = None) -> None:
        self.counts: Counter[str] = Counter()
        self.flaws: dict[Flaw, list[str]] = defaultdict(list)
        self.other_labels: set[str] = set()  # those that "*" stood for in data.label_map
        self._flags = flags
        self._files_by_note: dict[str, dict[str, None]] = {}

    def count(self, what: str, number: int = 1) -> None:
        if number:
            self.counts[what] += int(number)

    def note(self, text: str, file: str | None = None, key: str | None = None) -> None:
        """`key` is the setting that changes what was assumed. The same note on many files stands once."""
        if name := key and (key if self._flags is None else self._flags.get(key)):
            text = f"{text.removesuffix('.')} ({name})."
        files = self._files_by_note.setdefault(text, {})
        if file is not None:
            files[file] = None

    def flag(self, flaw: Flaw, names: Iterable[str]) -> None:
        """Notes the files, groups or channels that have this flaw."""
        self.flaws[flaw] += names

    def fresh(self) -> "Journal":
        """An empty one with the same flags."""
        return Journal(self._flags)

    def add(self, other: "Journal") -> None:
        """Takes in the other's counts, notes and flaws."""
        self.counts.update(other.counts)
        for flaw, names in other.flaws.items():
            self.flag(flaw, names)
        for text, files in other._files_by_note.items():
            self._files_by_note.setdefault(text, {}).update(files)

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(
            f"{listed(files, most=4)}: {text}" if files else text
            for text, files in self._files_by_note.items()
        )

    @property
    def remarks(self) -> tuple[str, ...]:
        """The notes, and then a sentence for each count."""
        return (*self.notes, *(f"{what.capitalize()}: {count}." for what, count in self.counts.items()))
