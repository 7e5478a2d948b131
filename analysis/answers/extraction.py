"""Claims from English text, by rule: quantities with units, class names and negation."""

import re
from collections.abc import Iterator

from .answer import Claim
from .lexicon import CLAUSE_BREAK, NEGATION, plain_text
from .mentions import find_mentions
from .negation import denials
from .numerals import NUMBER, with_digits
from .quantities import quantity_claims
from .vocabulary import Vocabulary

_RANGE = re.compile(rf"between {NUMBER}\D{{0,10}} and (?=\d)|(?<![\w.]){NUMBER} ?(?:-|–|to|or) ?(?=\d)")
_SENTENCE_END = re.compile(r"\.(?!\d)|[;!\n]|(?<=\?)")


def extract_claims(text: str, vocabulary: Vocabulary) -> list[Claim]:
    """A number that fits no fact, or several, is kept under a name in brackets: it lowers the coverage."""
    text = _RANGE.sub("up to ", with_digits(plain_text(text)))
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
    claims = (claim for each in sentences for claim in _claims(each, vocabulary, len(sentences) == 1))
    return list(dict.fromkeys(claims))


def _claims(sentence: str, vocabulary: Vocabulary, whole: bool) -> Iterator[Claim]:
    mentions = find_mentions(sentence, vocabulary, whole)
    stances = list(zip(mentions, denials(sentence, mentions), strict=True))
    for mention in mentions:  # the 2 of "zone 2" is no quantity
        if not NEGATION.fullmatch(sentence[mention.start : mention.end]):
            sentence = sentence[: mention.start].ljust(mention.end) + sentence[mention.end :]
    for lead, start, end in _clauses(sentence):
        named = [(mention, denied) for mention, denied in stances if start <= mention.start < end]
        for mention, denied in named:
            yield Claim(
                mention.fact, None if denied is None or mention.doubtful else mention.name, bool(denied)
            )
        classes = [(mention.start - start, mention.name) for mention, _ in named]
        unasserted = bool(named) and all(denied is not False for _, denied in named)
        zero = re.search(r"(?<![\w.,])0(?![.,]?\d)", sentence[start:end])  # "walking: 0 min" is an amount
        yield from quantity_claims(
            sentence[start:end], lead, classes, vocabulary.quantities, unasserted and not zero
        )


def _clauses(sentence: str) -> Iterator[tuple[str, int, int]]:
    """Each clause as the word that opens it, its start and its end."""
    lead, start = "", 0
    for found in CLAUSE_BREAK.finditer(sentence):
        yield lead, start, found.start()
        lead, start = found[0], found.end()
    yield lead, start, len(sentence)
