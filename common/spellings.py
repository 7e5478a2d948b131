"""Columns that name people, and one name typed in two ways."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import median

_WHO = (
    r"subject|subj|sub|participant|user|person|patient|volunteer|wearer|proband|athlete|player|speaker|driver"
    r"|worker|student|individual|animal|cow|dog|horse"
)
_PEOPLE = re.compile(rf"({_WHO})(_?(id|no|nr|num|number|name|code))?|pid")
_MEMBER = rf"(?<![a-z])(?:{_WHO}|member|resident|child|infant|pupil|twin|mouse|rat|pig|sheep|goat|calf|bird)"
_SHORTEST_STEM = 3  # letters
_VISIT = r"(ses|session|visit|day|night|week|trial|run|take|rec|recording|exp|experiment)[\W_]*\d+"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|ember|ober)?"
_DATE = (
    r"(20\d\d[\W_]?[01]\d[\W_]?[0-3]\d|[0-3]\d[\W_][0-3]\d[\W_]20\d\d|[0-3]?\d[./][0-3]?\d[./](20)?\d\d"
    rf"|[0-3]?\d[\W_]*{_MONTH}([\W_]*(20)?\d\d)?|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?)(day)?|sunday)"
)
_TIME = r"[0-2]\d([\W_h]?[0-5]\d){1,2}Z?"
_OCCASION = (
    r"(left|right|pre|post|morning|afternoon|evening|(smart)?(phone|watch)|wrist|hip|waist|chest|thigh|ankle"
    rf"|{_DATE}([\W_T]?{_TIME})?)"
)
_SESSION = re.compile(  # the part of a person's name that differs between their sessions
    rf"(?<=[^\W_])([\W_]*{_VISIT}|[\W_]+{_OCCASION}|(?<=\d)[\W_]*([trv]\d+|[lrabte]))$"
    rf"|^({_VISIT}|{_OCCASION}|on|off)[\W_]+(?=[^\W_])",
    re.IGNORECASE,
)
PERSON_WORD = r"(?:sub|subj|subject|participant|patient|person|user|volunteer|speaker)"
_PERSON = rf"(?:s|p|u|pt|{PERSON_WORD})[\W_]?\d{{1,3}}"
_COHORT = r"(?:m|f|male|female|young|old|control|healthy|hc|patient|pd|case|(?:site|group|cohort)\w{1,3})"
# But not what tells two people apart:
_THEN = rf"[\W_]+(?!(?:{_PERSON}|{_MEMBER}[\W_]?\d+|\d{{3,}}|{_COHORT})$)"
_PERSON_WITHIN = re.compile(rf"(?<![^\W_]){_PERSON}(?![^\W_])", re.IGNORECASE)
_GATHERING = (
    r"(?:site|group|grp|cohort|cent|clinic|hosp|lab|ward|team|class|school|farm|study|batch|wave|arm|exp)"
)
_KIND = rf"(?:{_GATHERING}|(?:{_COHORT}|mrs?|ms|dr)[\W_])"  # of person, at the start of a name
_WORD = r"[^\W\d_]{3,}"
_SECOND_FOLDER = re.compile(r"(.*?\S)(?: ?\(\d\)|[ _-]+copy(?: \(?\d\)?)?)", re.IGNORECASE)  # of that name
# Names as a stem and an ending. The stems are people if there are so many times as many as endings.
_PARTED = {
    re.compile(r"(sub-[^\W_]+)_([a-z]+-.+)"): 0,  # sub-pd3_ses-on, as BIDS has it
    re.compile(rf"((?:.*[\W_])??{_PERSON}){_THEN}(.+)", re.IGNORECASE): 0,  # s01_walk_2
    re.compile(rf"(?!{_GATHERING})([a-z]{{3,}}\d\d)[\W_](\d\d)", re.IGNORECASE): 0,  # chb01_02
    re.compile(r"((?:SC4|ST7)\d\d)(\d[A-Z]\w.*)"): 0,  # SC4011E0, a night of Sleep-EDF
    re.compile(r"(.*[^\W_])[\W_]+(1\d{9}|1\d{12})"): 0,  # anna_1709280000, the seconds since 1970
    re.compile(rf"(.+?){_THEN}([^\W\d_].*)", re.IGNORECASE): 2,  # anna_indoors
    re.compile(rf"(?!.*(?:{PERSON_WORD}|{_MEMBER})[\W_]?\d$)(.*\D)([1-9])", re.IGNORECASE): 1,  # anna_1
    re.compile(r"(.*\S) ?\(([1-9])\)"): 1,  # anna (1)
    re.compile(rf"(?!{_KIND})(?=[^\W_]+[\W_]+({_WORD})$)([^\W\d_]+).*", re.IGNORECASE): 2,  # am_anna
}
_OF_SEVERAL = re.compile(rf"^{_GATHERING}|{_MEMBER}$", re.IGNORECASE)
_NUMBERED = re.compile(r"\d{1,3}[\W_]+([^\W\d_]\D*)|(\D*[^\W\d_])[\W_]*\d{1,3}")  # 01_anna, anna_01


def names_people(column: str) -> bool:
    """Whether a column's name, in lower case, plainly says that it tells who was recorded."""
    return bool(_PEOPLE.fullmatch(column))


def numbers_a_person(name: str) -> bool:
    """As `P01` and `subject 7` do."""
    return bool(_PERSON_WITHIN.fullmatch(name))


def caseless(name: str) -> str:
    """In lower case, and with one form for the letters that have several."""
    return unicodedata.normalize("NFKC", name).casefold()


@lru_cache(4096)
def plain(name: str) -> str:
    """In lower case, with `_` for spaces and punctuation: `Acc X` and ` acc-x` are both `acc_x`."""
    return re.sub(r"[\W_]+", "_", caseless(name)).strip("_")


def folded(name: str, zeros: bool = False) -> str:
    """Without case, spaces and punctuation. With `zeros`, also without leading zeros, `.0` and accents."""
    name = caseless(name)
    if zeros:
        name = re.sub(r"^(\D*\d+)[.,]0+$", r"\1", name.strip())
        name = re.sub(r"(?<!\d)(?<!\d[.,])0+(?=\d)", "", name)
        name = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", name))
    return re.sub(r"(?<!\d)[\s_]|[\s_](?!\d)|(?<=[^\W\d])-|\.$", "", name)


def alike(names: Iterable[str], zeros: bool = True, people: bool = False) -> list[list[str]]:
    """The sets of names that seem to be spellings of one. Those of `people` may end with their session."""
    names = list(names)
    spellings = defaultdict(list)
    for name, stem in zip(names, _without_sessions(names) if people else names, strict=True):
        spellings[folded(stem, zeros)].append(name)
    return [names for names in spellings.values() if len(names) > 1]


def one_extends_other(first: str, second: str) -> bool:
    """As `running` and `run_2` do `run`. A number that goes on is another number."""
    short, long = sorted(map(plain, (first, second)), key=len)
    is_other_number = short[-1:].isdigit() and long[len(short) :][:1].isdigit()
    return _SHORTEST_STEM <= len(short) < len(long) and long.startswith(short) and not is_other_number


def _without_sessions(names: Sequence[str]) -> list[str]:
    """Each name without what tells one person's sessions or devices apart."""
    names = _without_numbers(_without_counters(_as_first_folders(names)))
    names = [_SESSION.sub("", name) for name in names]
    for pattern, times in _PARTED.items():
        parts = [match.groups() for name in names if (match := pattern.fullmatch(name))]
        stems = {stem for stem, _ in parts}
        endings = {ending for _, ending in parts}
        if len(stems) > max(2, times * len(endings)):
            names = [match[1] if (match := pattern.fullmatch(name)) else name for name in names]
    prefixes = {name.rstrip("0123456789") for name in names if re.fullmatch(_PERSON, name, re.IGNORECASE)}
    if len(prefixes) == 1:  # then `1` is `user01`, as another export numbers them
        (prefix,) = prefixes
        names = [prefix + name if name.isdecimal() else name for name in names]
    return names


def _as_first_folders(names: Sequence[str]) -> list[str]:
    """`anna` for `anna (2)`, if there is an `anna` too."""
    given = set(names)
    matches = ((name, _SECOND_FOLDER.fullmatch(name)) for name in names)
    return [match[1] if match and match[1] in given else name for name, match in matches]


def _without_counters(names: Sequence[str]) -> Sequence[str]:
    """Only the person, where the rest of each name counts all files, as in `acc_41_user20.txt`.

    A site or a family would stand in several names. What all names have in common is no person.
    """
    people = [_PERSON_WITHIN.findall(name) for name in names]
    rests = {_PERSON_WITHIN.sub("", name) for name in names}
    if all(len(own) == 1 for own in people) and len(rests) == len(names) and len(set(map(tuple, people))) > 1:
        return [person for (person,) in people]
    return names


def _without_numbers(names: Sequence[str]) -> Sequence[str]:
    """Only the word, where most words stand with a few numbers each, as in `01_anna` and `02_anna`.

    A site or a diagnosis would stand with many, and initials mostly with one.
    """
    words = {name: match[1] or match[2] for name in names if (match := _NUMBERED.fullmatch(name))}
    times = Counter(word for word in words.values() if not _OF_SEVERAL.search(word))
    if len(times) > max([2, *times.values()]) and median(times.values()) >= 2:
        return [words.get(name, name) for name in names]
    return names
