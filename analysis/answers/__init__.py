"""Answers about sensor data: whether their claims hold against the signal."""

from .answer import Answer, Claim, as_number, checked_facts, parse_answer
from .endpoint import Endpoint
from .estimators import Signal, estimate_facts
from .extraction import extract_claims
from .judge import Judgement, Rating, judge_answers
from .mentions import Vocabulary
from .scoring import AXES, AnswerScores, Rules, SystemScore, score_answers

__all__ = [
    "AXES", "Answer", "AnswerScores", "Claim", "Endpoint", "Judgement", "Rating", "Rules", "Signal",
    "SystemScore", "Vocabulary", "as_number", "checked_facts", "estimate_facts", "extract_claims",
    "judge_answers", "parse_answer", "score_answers",
]  # fmt: skip
