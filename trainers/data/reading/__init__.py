"""Recordings as people keep them, read into one table. docs/reference/data.md has the rules."""

from .alignment import usual_rate
from .files import open_archives, read_text
from .finding import is_manifest, people_in_paths, split_pattern
from .given import PERSON, Arrays
from .index import filled, read_index, unique_ids
from .journal import Ambiguous, Journal
from .keeping import Errand, Fetch, Readers, size_of
from .net import clock_channels, refuse_clocks
from .numbers import NumberReader
from .parts import Reading
from .patterns import ENDING, matcher
from .reader import clock_rate, read_table
from .sensors import named_quantity
from .sheet import Column, words
from .sidetables import SideTable
from .survey import Survey, survey

__all__ = [
    "ENDING", "PERSON", "Ambiguous", "Arrays", "Column", "Errand", "Fetch", "Journal", "NumberReader",
    "Readers", "Reading", "SideTable", "Survey", "clock_channels", "clock_rate", "filled", "is_manifest",
    "matcher", "named_quantity", "open_archives", "people_in_paths", "read_index", "read_table", "read_text",
    "refuse_clocks", "size_of", "split_pattern", "survey", "unique_ids", "usual_rate", "words",
]  # fmt: skip
