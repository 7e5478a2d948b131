"""What a table of predictions shows against its own scores."""

import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.blanks import codes_among, names_no_class
from ...common.columns import are_names, kind_of_column, spell_classes
from ...common.people import one_class_each
from ...common.spellings import alike
from ..errors import some
from ..store import Finding
from .copies import copied_rows, oversampled_classes
from .exactness import too_exact
from .table import PredictionTable

_TELLS = 0.8  # of the way from chance to finding every label
_ALIKE = 1e-3  # a chance above which the people may differ by luck alone
_UNLIKE = 1e-6  # and one below which stretches of rows do not
_MANY_CONFIDENCES = 100
_MOST_LEAVES = 20
_FEWEST_STEPS = 3
_FEWEST_AT_EDGE = 15
_ABOVE_TIE = 0.04
_PADDING = ("-1", "255")
_FEWEST_PADDED = 20  # rows
_MOST_SIGNS = 3  # classes, which may be called -1, 0 and 1
_NUMBERED_FOLD = re.compile(r"((fold|split|resample|cv)[\W_]*)?(?P<number>[0-9]{1,4})", re.IGNORECASE)


def doubts(table: PredictionTable) -> list[Finding]:
    """Each of them blocks a pass."""
    return [
        *sessions_as_people(table.people.unique()),
        *_misplaced_people(table),
        *_confounded_columns(table),
        *_blank_labels(table),
        *_blank_targets(table),
        *too_exact(table),
        *(missing_folds(table.answers["fold"], table.people) if "fold" in table.answers else ()),
        *_missing_repeats(list(table.answers["repeat"].unique())),
        *copied_rows(table),
        *oversampled_classes(table),
        *_only_sure_rows(table),
    ]


def sessions_as_people(names: Iterable[str]) -> Iterator[Finding]:
    """A model that trained on one of a person's sessions would be judged on another."""
    for first, second, *_ in islice(alike(names, people=True), 1):
        yield Finding(
            "two_spellings",
            f'Names such as "{first}" and "{second}" look like one person. If they are, hold out whole '
            "people, and give each one name.",
        )


def _misplaced_people(table: PredictionTable) -> Iterator[Finding]:
    """The answers were collected person by person, and the names taken from a frame in another order."""
    misses = table.answers["label"] != table.answers["predicted"]
    if not table.numbers.empty:
        misses = (table.numbers["estimate"] - table.numbers["target"]).abs().rank()
    errors = np.asarray(misses - misses.groupby(table.answers["label"]).transform("mean"), dtype=float)
    people = pd.factorize(table.people, sort=True)[0]
    is_scattered = np.mean(np.diff(people) != 0) > 0.5
    if not is_scattered or not errors.any():
        return
    if _chance_of_gaps(errors, people) > _ALIKE and _chance_of_gaps(errors, np.sort(people)) < _UNLIKE:
        yield Finding(
            "people_alike",
            "The people's errors differ no more than random draws do, but those of stretches of rows differ "
            "much. If the answers were collected fold by fold, collect their people in the same order.",
        )


def _chance_of_gaps(errors: NDArray[np.float64], groups: NDArray[np.intp]) -> float:
    """That random groups of these sizes differ as much in their mean errors."""
    from scipy.special import chdtrc

    between = (np.bincount(groups, errors) ** 2 / np.bincount(groups)).sum()
    return float(chdtrc(groups.max(), between / errors.var()))


def missing_folds(folds: Iterable[str], people: Iterable[str]) -> Iterator[Finding]:
    """A fold that crashed, or was dropped, may be one that the model fails. People's numbers have gaps."""
    pairs = list(set(zip(folds, people, strict=True)))
    named = [match for fold, _ in pairs if (match := _NUMBERED_FOLD.fullmatch(fold))]
    if len(named) < len(pairs):
        return
    numbers = [int(match["number"]) for match in named]
    own_numbers = [[int(digits) for digits in re.findall("[0-9]+", person)] for _, person in pairs]
    if min(numbers) > 1 or all(fold in own for fold, own in zip(numbers, own_numbers, strict=True)):
        return
    if missing := sorted(set(range(min(numbers), max(numbers))) - set(numbers)):
        yield Finding(
            "incomplete_import",
            f"The folds' numbers skip {some(missing, 6)}. Add those people's results, however bad.",
        )


def _missing_repeats(repeats: Collection[str]) -> Iterator[Finding]:
    """Numbers that count up but for a few. Seeds such as 0, 1 and 42 do not."""
    if not all(re.fullmatch("[0-9]{1,9}", repeat) for repeat in repeats):
        return
    numbers = set(map(int, repeats))
    absent = max(numbers) - min(numbers) + 1 - len(numbers)
    if 0 < 2 * absent < len(numbers):
        missing = sorted(set(range(min(numbers), max(numbers))) - numbers)
        yield Finding(
            "incomplete_import",
            f"The repeats' numbers skip {some(missing, 6)}. Add those results, however bad.",
            case="repeats",
        )


def _only_sure_rows(table: PredictionTable) -> Iterator[Finding]:
    """A model's confidence thins out towards a tie of two classes. A filter leaves an edge above that."""
    confidence = table.confidence
    tie = np.full(len(confidence), 0.5)
    if not table.probabilities.empty:
        best_two = np.sort(table.probabilities.to_numpy(), axis=1)[:, -2:]
        confidence = best_two[:, 1]
        tie = best_two.mean(axis=1)
    step = _step_of(confidence)
    if step is None or confidence.max() > 1 or len(set(table.answers["predicted"])) < 2:
        return
    of_each = pd.Series(confidence).groupby(table.people.to_numpy())
    if not step and np.median(of_each.nunique()) < min(_MOST_LEAVES, np.median(of_each.size()) / 2):
        return  # a few values from each fold's tree
    least = confidence.min()
    width = max(step, (confidence.max() - least) / 10)
    places = np.floor((confidence - least) / width + 1e-6)
    at_edge = np.count_nonzero(places == 0)
    is_abrupt = at_edge >= max(_FEWEST_AT_EDGE, np.count_nonzero(places == 1) / 2)
    if is_abrupt and least - np.median(tie[places == 0]) > step + _ABOVE_TIE:
        yield Finding(
            "incomplete_import",
            f"The answers' confidence ends abruptly at {least:.2f}, as if the unsure ones were removed. A "
            "verdict is about all examples, so give those too.",
            case="unsure",
        )


def _step_of(confidence: NDArray[np.float64]) -> float | None:
    """0 if it varies freely, or the step of a forest's votes. None for a few odd values, as of one tree."""
    gaps = np.diff(np.unique(confidence.round(9)))
    if np.isnan(gaps).any() or len(gaps) < _FEWEST_STEPS:
        return None
    if len(gaps) >= _MANY_CONFIDENCES:
        return 0.0
    return float(gaps.max()) if gaps.max() < 1.6 * gaps.min() else None


def _blank_labels(table: PredictionTable) -> Iterator[Finding]:
    """Padding is a class that is never missed. Only that tells -1 or 255 from a real class."""
    labels = table.answers["label"]
    answers = table.answers["predicted"]
    for name in table.classes:
        may_pad = name in _PADDING and len(table.classes) > _MOST_SIGNS
        if names_no_class(name) or (may_pad and (labels == name).equals(answers == name)):
            yield Finding(
                "blank_label",
                f'The label "{name}" counts as a class. If it is padding or means no label, remove its rows.',
                case=name,
            )


def _blank_targets(table: PredictionTable) -> Iterator[Finding]:
    """A code for "no reading" that stands apart from all other targets. A model gains by recognising it."""
    if table.numbers.empty:
        return
    targets = table.numbers["target"].to_numpy()
    codes = dict(codes_among(*np.unique(targets, return_counts=True)))
    if (padding := _padding(targets, table.numbers["estimate"].to_numpy())) is not None:
        codes[padding] = "exactly those are predicted so, as padding is"
    for code, apart in codes.items():
        if apart:
            yield Finding(
                "blank_label",
                f"Some targets are {code:g}, and {apart}. If that means no reading, remove those rows.",
                case=f"{code:g}",
            )


def _padding(targets: NDArray[np.float64], estimates: NDArray[np.float64]) -> float | None:
    """The one value that is always hit and never predicted wrongly, where others are seldom hit."""
    values, counts = np.unique(targets[targets == estimates], return_counts=True)
    if counts.max(initial=0) < _FEWEST_PADDED:
        return None
    value = values[counts.argmax()]
    is_value = targets == value
    if is_value.all() or not np.array_equal(is_value, estimates == value):
        return None
    return float(value) if np.mean((targets == estimates)[~is_value]) < 0.5 else None


def _confounded_columns(table: PredictionTable) -> Iterator[Finding]:
    """As where all patients come from one site. A value tells only if several folds have it."""
    labels = table.answers["label"]
    what = "class"
    if not table.numbers.empty:  # the halves of the targets stand in for classes
        what = "half of the targets"
        labels = table.numbers["target"] > table.numbers["target"].median()
    classes = len(set(labels))
    folds = pd.Series(table.answers.get("fold", table.people))
    is_diagnosis = table.numbers.empty and one_class_each(labels.groupby(table.people).nunique())
    for name, values in table.groups.items():
        kind = kind_of_column(str(name))
        distinct = values.unique()
        # Where people have one class each, all else that belongs to a person can stand in for it.
        stands_in = is_diagnosis and are_names(distinct) and not spell_classes(distinct, table.classes)
        is_suspect = kind != "outcome" if kind else stands_in
        if classes < 2 or name == table.axis or not is_suspect:
            continue
        shares = pd.crosstab(values, labels, normalize="columns")
        is_shared = (folds.groupby(values).nunique() > 1) & (table.people.groupby(values).nunique() > 1)
        accuracy = float(shares.loc[is_shared].max(axis=1).sum()) / classes
        if accuracy >= _TELLS + (1 - _TELLS) / classes:
            yield Finding(
                "group_by_class",
                f"The column {name} goes with the {what}: it alone gets {accuracy:.0%} right, "
                f"against {1 / classes:.0%} by chance. The held-out people have the same values, so a model "
                f"can score by recognising the {name}. Record every {what} with each {name}.",
                case=str(name),
            )
