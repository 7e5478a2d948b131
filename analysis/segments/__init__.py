"""Activity records: decoding them from windows, and scoring them against a reference."""

from .decoding import Decoder, decode, tune_decoder
from .matching import ERRORS, SegmentCounts, count_segments, count_spans
from .records import COLUMNS, RECORDING, Spans, checked_records, records_from_labels
from .scoring import MEASURES, SegmentScores, score_segments

__all__ = [
    "COLUMNS", "ERRORS", "MEASURES", "RECORDING", "Decoder", "SegmentCounts", "SegmentScores", "Spans",
    "checked_records", "count_segments", "count_spans", "decode", "records_from_labels", "score_segments",
    "tune_decoder",
]  # fmt: skip
