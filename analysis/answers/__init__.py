"""Answers about sensor data: whether their claims hold against the signal.

The figure is in `frontier`, apart, so that scoring does not import matplotlib.
"""

from .answer import Answer, Claim, as_number, checked_facts, parse_answer
from .checking import Rules
from .endpoint import Endpoint
from .estimators import Signal, estimate_facts
from .extraction import extract_claims
from .frontier import frontier
from .judge import Judgement, Rating, judge_answers
from .scoring import AnswerScores, SystemScore, score_answers
from .vocabulary import Vocabulary

__all__ = [
    "Answer", "AnswerScores", "Claim", "Endpoint", "Judgement", "Rating", "Rules", "Signal", "SystemScore",
    "Vocabulary", "as_number", "checked_facts", "estimate_facts", "extract_claims", "frontier",
    "judge_answers", "parse_answer", "score_answers",
]  # fmt: skip
