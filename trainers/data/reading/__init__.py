"""Recordings as people keep them, read into one table. docs/data.md has the rules."""

from .files import read_text
from .finding import is_manifest, split_pattern
from .header import plain
from .journal import Ambiguous, Journal
from .reader import read_table
from .sheet import Column
from .sidetables import SideTable
from .survey import Survey, survey

__all__ = [
    "Ambiguous", "Column", "Journal", "SideTable", "Survey", "is_manifest", "plain", "read_table",
    "read_text", "split_pattern", "survey",
]  # fmt: skip
