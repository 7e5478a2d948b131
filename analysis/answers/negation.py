"""Whether a sentence asserts a class that it names, denies it, or leaves it open.

The patterns read a sentence in which each class is one `CLASS` sign.
"""

import re
from collections.abc import Mapping, Sequence

from .lexicon import CLAUSE_BREAK, HEDGE, NEGATION, PAST_FORMS
from .mentions import Mention

CLASS = "\0"

_SEEN = (
    r"(?:detected|observed|seen|found|recorded|present|identified|performed|occur\w*|happen\w*|take place)"
)
_NO_ITEM = rf"and|or|nor|but|not|no|then|just|only|you|{_SEEN}"
_ITEM = rf"(?:(?:any|an?|go) )?(?:{CLASS}|\b(?!(?:{_NO_ITEM})\b)\w+\b)"
_LIST = re.compile(rf"{_ITEM}(?:(?:,? (?:and|or|nor) |, | ?/ ?){_ITEM})+")
_OR = re.compile(r"\bn?or\b|/")
# The words that a negation reaches across. Past any other, as in "did not stop running", it is in doubt.
_REACH = re.compile(
    rf"(?:[\s{CLASS}:,/]|\b(?:an?|any|the|at all|even|ever|really|actually|currently|be|been|being|do|doing|"
    r"done|did|go|going|gone|for|take|taken|have|had|in|on|or|signs?|evidence|indications?|periods?|bouts?|"
    r"episodes?|of|that|you|he|she|they|was|were|is|are|detect|detected|show|see|find|include|contain|"
    r"involve|appear|seem|to|engage|perform|very|\w+(?= or\b))\b)*"
)
_NO_DOUBT = re.compile(r"\b(?:no|without(?: a| any)?) (?:doubt|question)\b")
# "You did not run far" leaves open whether you ran.
_LIMITED = re.compile(r"(?<![\w.])\d|\b(?:fast|far|long|much|hard|enough|until|often|quickly|slowly|well)\b")
_VERB = r"(?:was|were|is|are|has|have|had|did|does|do|can|could)"
_ABSENT = re.compile(
    rf"(?: activity| bouts?| episodes?)?(?: ?[:=|–—-] ?(?:no|none|false|never)|(?: ?[:=|–—-]| {_VERB})? ?"
    rf"(?:(?:not|n't|never) (?:been )?{_SEEN}|absent|undetected|(?:been )?ruled out))"
    r"(?: at all| here| today| either| (?:in|during) (?:the|this|your) (?:recording|data|signal|session))?\W*"
)
_MAY_BE_ABSENT = re.compile(
    r"(?: (?!(?:so|as|when|because|since|where|although|though)\b)[\w-]+){0,4}? "
    rf"(?:{_VERB} ?(?:not\b(?! only)|n't|never|no\b)|absent|undetected|ruled out)"
    r"| ?[:=|(–—-] ?(?:no|not|none|false|never|absent|n/a)\b"
)
_ZERO = r"(?<![\w.,])0(?:\.0+)?(?![.,]?\d)"
_ZERO_AFTER = re.compile(rf"(?: time| duration| bouts)?(?: ?[:=|–—-]| for| was)? ?{_ZERO}")
_ZERO_BEFORE = re.compile(rf"{_ZERO} ?(?:[\w%]+ )?(?:of |or |spent )?$")


def denials(sentence: str, mentions: Sequence[Mention]) -> list[bool | None]:
    """For each mention: True if denied, False if asserted, None if in doubt."""
    text, words, end = "", {}, 0
    for mention in mentions:
        text += sentence[end : mention.start]
        word, end = sentence[mention.start : mention.end], mention.end
        words[len(text)] = word.split()[0]
        # A class "no" still says no: in "walking: no", of the walking.
        text += word if word in ("no", "none", "false") else CLASS
    text += sentence[end:]
    return [_denial(text, place, words) for place in words]


def _denial(text: str, place: int, words: Mapping[int, str]) -> bool | None:
    """`words` has the first word of each class, by its place in the text."""
    if text[place] != CLASS:
        return None if HEDGE.search(_lead(text, place) + _tail(text, place)) else False
    past = bool(PAST_FORMS.fullmatch(words[place]))
    before, after = _lead(text, place), _tail(text, place + 1)
    if HEDGE.search(before + " " + after) or _ZERO_AFTER.match(after) or _ZERO_BEFORE.search(before):
        return None
    if after.endswith("?"):
        return None
    ahead, behind = _denied_ahead(before, after), False if past else _denied_behind(after)
    if row := next((row for row in _LIST.finditer(text) if row.start() <= place < row.end()), None):
        if ahead is False and row.start() < place - len(before):
            ahead = _denied_with_the_first(row, words[place], words)
        if ahead and _OR.search(row[0]) and _LIMITED.search(_tail(text, row.end())):
            return None
        if behind is False and not past and row.end() > place + 1 + len(after):
            behind = _denied_with_the_last(row, before)
        # "You walked, ran or swam" asserts none of them.
        if ahead is False and behind is False and " or " in row[0] and row[0].count(CLASS) > 1:
            return None
    if ahead is None or behind is None or (ahead and behind):
        return None
    alternatives = " or " in before + CLASS + after and CLASS in before + after
    return ahead or behind or (None if alternatives else False)


def _lead(text: str, place: int) -> str:
    return CLAUSE_BREAK.split(text[:place])[-1]


def _tail(text: str, place: int) -> str:
    return CLAUSE_BREAK.split(text[place:])[0]


def _denied_ahead(before: str, after: str) -> bool | None:
    # A number uses up a negation: "no more than 20 minutes of running".
    before = _NO_DOUBT.sub("", re.split(r"(?<![\w.])\d", before)[-1])
    *earlier, reach = NEGATION.split(before)
    if not earlier or re.search(rf"{CLASS} (?:you|he|she|they)\b", reach):  # "instead of walking you ran"
        return False
    twice = len(earlier) > 1 and not re.search(rf"{CLASS}|\bnor\b", before)
    return None if twice or not _REACH.fullmatch(reach) or _LIMITED.search(after) else True


def _denied_behind(after: str) -> bool | None:
    if _ABSENT.fullmatch(after):
        return True
    return None if _MAY_BE_ABSENT.match(after) else False


def _denied_with_the_first(row: re.Match[str], word: str, words: Mapping[int, str]) -> bool | None:
    """All three are denied in "not walk, run or swim". Without the "or", a new statement may have begun."""
    before = _lead(row.string, row.start())
    denied = _denied_ahead(before, _tail(row.string, row.end()))
    past = PAST_FORMS.fullmatch(word)
    # "Did not walk, ran or swam": after "did not" a past form starts anew.
    if denied is False or (past and (not _OR.search(row[0]) or re.search(r"\bdid", before))):
        return False
    # So may an -ing form after another form: "did not run, walking or standing instead".
    first = re.split(r",| n?or | and |/", row[0])[0]
    alike = words.get(row.start() + len(first) - 1, first).endswith("ing") == word.endswith("ing")
    return denied if alike and _OR.search(row[0]) else None


def _denied_with_the_last(row: re.Match[str], before: str) -> bool | None:
    """Both are denied in "walking and running were not detected", if they are the whole subject."""
    after = _tail(row.string, row.end())
    denied = _denied_behind(after)
    if denied is False or re.search(r"\b(?:was|were|is|are) $", before):
        return False
    together = _OR.search(row[0]) or (" and " in row[0] and re.match(r" (?:were|are|have)| ?:", after))
    return denied if together and not re.search(r"\w", _lead(row.string, row.start())) else None
