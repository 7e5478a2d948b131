"""How a verdict's figures stand in a table. Every output writes the same texts."""

from typing import NamedTuple


class Column(NamedTuple):
    """One entry in a row."""

    name: str  # short, for the terminal
    meaning: str  # for a page
    text: str
    spare: bool = False  # a narrow terminal may leave it out
    words: bool = False  # it holds no number
