"""Refuses a table of predictions whose further columns say that some rows were trained on or made up."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from ...common.spellings import PERSON_WORD, folded, names_people, plain
from ..errors import AnalysisError, some

_SIDES = re.compile(r"(data_?)?(side|split|set|subset|partition|phase|stage)|dataset|fold")
_SPLITS = re.compile(r"(data_?)?(split|subset|partition)")
_LOADERS = re.compile(r"(data_?)?loader(_?(idx|index|id|no|number))?")
_MOST_SIDES = 3
_HOLDER = r"(x|y|set|data|ds|df|dl|loader|gen(erator)?|split|fold|rows|idx|eval|pred(iction)?s|csv|[0-9])"
_SIDE = rf"({_HOLDER}_?)*({{}})(_?{_HOLDER})*"  # as a variable is named, such as `train_loader`
_IN_SAMPLE = r"in_?sample|resub(stitution)?"
_TRAINED_ON = re.compile(
    _SIDE.format(r"train(ing)?|(trn?|fit)(?!_?[0-9])|stopping|support|seen|" + _IN_SAMPLE)
)
_SURELY_TRAINED_ON = re.compile(_IN_SAMPLE)  # in a column of any name
_WITH_TRAINING = re.compile(r"(?<![a-z])(?<!no_)(?<!non_)(?<!not_)train|(val|dev|full|all|re)train")
_TESTED_ON = re.compile(
    _SIDE.format(
        r"test(ing)?|te(?!_?[0-9])|tst|eval(uat(e|ion))?|query|held_?out|hold_?out|left_?out|out_of_sample"
        r"|oo[fs]|unseen|predict|infer(ence)?"
    )
)
_TUNED_ON = re.compile(
    _SIDE.format(
        r"val|valid(ation)?|dev(elopment)?(?!_?[0-9])|calib(ration)?|(fine_?)?tun(e|ing)|adapt(ation)?|inner"
    )
)
_IS_TRAINING = re.compile(r"(is_|in_)?train(ing|ed)?(_?set|_on)?|(is_)?(in_sample|seen)")
_IS_TEST = re.compile(
    r"(is_|in_)?(test|val|valid|validation)(_?set)?|(is_|in_)?(held_?out|hold_?out|out_of_sample|oof|unseen)(_?set)?"
)
_IS_TAUGHT = re.compile(
    r"(is_|in_|used_(for|in)_)?(support|calib(ration)?|adapt(ation)?|(fine_?)?tun(e|ing)|stopping|train(ing)?)"
    r"(_?(set|row))?"
)
_MADE_UP = re.compile(r"(is_)?(aug(mented|mentation)?|synth(etic)?|smote|over_?sampled)")
_YES = ("true", "1", "yes")
_NO = ("false", "0", "no")
_SCHEMES = re.compile(
    r"(stage|fold|split(ter|ting)?|cv|cross_validation|validation|eval(uation)?|protocol|scheme|strategy|paradigm)"
    r"(_(type|kind|name|mode|method|scheme|strategy))?"
)
_AT_RANDOM = re.compile(
    r"(repeated_?)?(stratified_?)?(random|shuffled?|k_?fold|\d+_?fold)(_?(split|cv|k_?fold))?"
)
_WITHIN_PEOPLE = re.compile(
    rf"(within|intra)_?{PERSON_WORD}|{PERSON_WORD}_?(dependent|specific)|(record|sample|window)_?wise"
)
_HELD_OUT = re.compile(r"(?:held_?out|hold_?out|left_?out|test(?=_))(?:_(.+))?")
_TRAINED_PEOPLE = re.compile(rf"train(ing|ed)?_(on|ids|people|groups|{PERSON_WORD}s)")


def refuse_strangers(columns: Mapping[str, NDArray[Any]], source: str) -> None:
    """Rows that are no answers on held-out people."""
    for name, texts in columns.items():
        values = sorted(set(texts))
        trained = [value for value in values if _TRAINED_ON.fullmatch(plain(value))]
        has_test = any(_TESTED_ON.fullmatch(plain(value)) for value in values)
        has_tuning = any(_TUNED_ON.fullmatch(plain(value)) for value in values)
        names_sides = _SIDES.fullmatch(name) or has_test or (trained and has_tuning)
        if _SPLITS.fullmatch(name) or (has_test and len(values) <= _MOST_SIDES):  # as `trainval` beside it
            trained += [value for value in values if _WITH_TRAINING.search(plain(value))]
        only_numbers = len(values) > 1 and len({re.sub(r"\d+", "", value) for value in values}) == 1
        is_yes_or_no = {value.casefold() for value in values} <= {*_YES, *_NO, ""}
        if is_yes_or_no and (_IS_TRAINING.fullmatch(name) or _IS_TEST.fullmatch(name)):
            wrong = _NO if _IS_TEST.fullmatch(name) else _YES
            trained = [value for value in values if value.casefold() in wrong]
        elif is_yes_or_no and len(values) > 1 and _IS_TAUGHT.fullmatch(name):
            trained = [value for value in values if value.casefold() in _YES]
        elif not names_sides:
            trained = [value for value in values if _SURELY_TRAINED_ON.fullmatch(plain(value))]
        elif only_numbers:  # folds may be called `val_1` or `training_1`, but not `fold1_train`
            trained = [value for value in trained if not value[-1].isdecimal()]
        elif len(values) > 1:  # alone, "validation" is a common name for the held-out side
            trained += [value for value in values if _TUNED_ON.fullmatch(plain(value))]
        if name == "fold" and "-1" in values:  # as PredefinedSplit marks the rows that always train
            trained.append("-1")
        if _SPLITS.fullmatch(name) and values == ["0", "1"]:
            raise AnalysisError(
                f"{source} has the {name} 0 and 1. If one marks the rows that trained, remove those. If they "
                "are two folds, call the column `fold`."
            )
        if _LOADERS.fullmatch(name) and 1 < len(values) <= _MOST_SIDES:
            raise AnalysisError(
                f"{source} has the {name} {some(values, 5)}. Keep only the rows of the loader that was held "
                "out. If all were, remove the column."
            )
        if trained:
            raise AnalysisError(
                f'{source} has rows whose {name} is "{trained[0]}". Keep only those that no model trained '
                "on, stopped on or was chosen by. If the column means something else, rename it."
            )


def refuse_made_up_rows(columns: Mapping[str, NDArray[Any]], source: str) -> None:
    """Copies and blends of examples count as further evidence, and can be easier than what was recorded."""
    for name, texts in columns.items():
        values = set(texts)
        marks = [value for value in values if _MADE_UP.fullmatch(plain(value))]
        if _MADE_UP.fullmatch(name):
            marks += [value for value in values if value.casefold() in _YES]
        if marks and len(values) > 1:
            raise AnalysisError(
                f'{source} has rows whose {name} is "{min(marks)}". Keep only the examples that were '
                "recorded. If the column means something else, rename it."
            )


def refuse_random_splits(columns: Mapping[str, NDArray[Any]], source: str) -> None:
    """Folds show whether it was the people who were drawn at random. Without them, nothing does."""
    has_folds = len(set(columns.get("fold", ()))) > 1
    for name in filter(_SCHEMES.fullmatch, columns):
        for value in sorted(set(columns[name])):
            is_random = _AT_RANDOM.fullmatch(plain(value)) and not has_folds
            if is_random or _WITHIN_PEOPLE.fullmatch(plain(value)):
                raise AnalysisError(
                    f'{source} has rows whose {name} is "{value}", which says nothing of new people. Hold '
                    "out whole people. If you did, remove that column."
                )


def refuse_known_people(columns: Mapping[str, NDArray[Any]], people: NDArray[Any], source: str) -> None:
    """A column may name the person whom each row's model was kept from, or list those whom it trained on."""
    everyone = {folded(name, zeros=True) for name in set(people)}
    for name, texts in columns.items():
        held_out = _HELD_OUT.fullmatch(name)
        names_one = held_out is not None and names_people(held_out[1] or "subject")
        if not names_one and not _TRAINED_PEOPLE.fullmatch(name):
            continue
        pairs = pd.DataFrame({"person": people, "cell": texts}).drop_duplicates()
        for person, cell in pairs.to_numpy():
            named = {folded(word, zeros=True) for word in re.findall(r"[\w.-]+", cell)}
            is_named = folded(person, zeros=True) in named
            if names_one:
                is_known = not is_named and bool(named & everyone) and len(set(pairs["cell"])) > 2
            else:
                is_known = is_named and len(named) > 1  # a single number may count them
            if is_known:
                raise AnalysisError(
                    f'In {source}, {person} is scored where {name} is "{cell[:60]}", so the model knew them. '
                    "Let each model answer only those whom it held out."
                )
