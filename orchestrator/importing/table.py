"""Reads a table of runs made elsewhere: a row for each run."""

import hashlib
import json
import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...analysis import COLUMNS, MEASURES, RANDOM
from ...analysis.predictions import PREDICTED
from ...common.spellings import names_people, plain
from ...trainers import InputError
from ...trainers.data import DataSpec
from ...trainers.data.reading import Column, Journal, SideTable

_SHARES = (*MEASURES, "overlap", "measured_overlap")
_AMOUNTS = ("epochs", "best_epoch", "prepare_seconds", "train_seconds", "score_seconds")
_COUNTS = ("classes", "trained_classes", "repeat")
_WORDS = {"role": ("screening", "repeat"), "outcome": ("ok", "collapsed", "diverged", "pruned")}
# These differ from run to run, and as hyperparameters would leave no two runs of one configuration.
_BOOKKEEPING = re.compile(
    r"(run_?)?(id|key|name|no|number|uuid)|run|index|row|unnamed_\d+|index_level_\d+|(random_)?seed|status"
    r"|notes?|comments?|remarks?|date|time|timestamp|(start|end)_time|(created|started|finished)(_at)?"
    r"|(host|gpu|(slurm_)?job)(_?(id|name|index))?"
    r"|duration|runtime|(error|exception|failure)(_?(message|msg|type|reason))?|traceback|message|state"
    r"|(n|num)_(test|tested|held_?out)|(test|val|valid|validation)_loss|(fit|score)_time"
    r"|((test|val|eval)_)?(bal(anced)?_?acc(uracy)?|mcc|(cohens?_)?kappa|(roc_|pr_)?auc|auroc|auprc|specificity)"
)
_UNCLEAR_SCORE = re.compile(
    r"((mean|avg|macro|weighted|test|val|valid|validation|eval|metrics)_)*"
    r"(?P<measure>recall|sensitivity|tpr|uar|f1|bal(anced)?_?acc(uracy)?)"
    r"(_(score|macro|weighted|mean|avg|test|val))*"
)
_SIDE = re.compile(r"(?:table_)?(split|side|subset|partition)")
_TESTED = re.compile(r"^(test(ed)?|held_?out|hold_?out|left_?out|eval)_")
_HELD_OUT = re.compile(r"(held|hold|left)_?out(_(group|id))?|test_group")
_RUN_ID = re.compile(r"run_?(id|key|uuid)|uuid")


@dataclass(frozen=True)
class ImportedRun:
    """A row of the table. Two are equal if their figures are, wherever they stood."""

    stage: str
    role: str
    repeat: int | None
    outcome: str
    classes: int
    figures: Mapping[str, float]  # its metrics, by their names in the store
    values: Mapping[str, Any]  # its hyperparameters
    trained_classes: int | None = None
    person: str | None = None  # on whom it was scored, where the table has a column of people
    fold: str | None = None  # which of that person's models it is
    remarks: Mapping[str, str] = field(default_factory=dict, compare=False)  # ids, dates and the like
    run_key: str = field(default="", compare=False)
    place: str = field(default="", compare=False)

    @property
    def config_hash(self) -> str:
        return _digest(self.values)

    def remark(self, pattern: re.Pattern[str]) -> str | None:
        return next((text for name, text in self.remarks.items() if pattern.fullmatch(plain(name))), None)


def open_table(path: Path, spec: DataSpec, journal: Journal) -> list[SideTable]:
    """The sheets of a file that hold runs or predictions. `spec` says how to read it."""
    if not path.is_file():
        raise InputError(f"{path} is not a file. TABLE is a CSV, TSV, xlsx or Parquet file.")
    sheets = SideTable.sheets(path, ("stage", *PREDICTED), spec, journal)
    if not sheets:
        raise InputError(f"{path} has no row of a run.")
    return sheets


def runs_of(sheets: Sequence[SideTable], journal: Journal, ignore: Collection[str] = ()) -> list[ImportedRun]:
    """The runs in these sheets, each once. The columns in `ignore` are no hyperparameters."""
    runs = [run for sheet in sheets for run in _of_sheet(sheet, ignore, journal)]
    if not runs:
        raise InputError(f"{sheets[0].name} has no row of a run.")
    for name in _parting_stages(runs):
        journal.note(
            f"no value of {name} stands in two stages, so no configuration is judged in all. If that column "
            f"is no hyperparameter, import into a new study with --ignore {name}.",
            sheets[0].name,
        )
    return _keyed(_with_roles(_each_once(runs, journal)), journal)


def _parting_stages(runs: Sequence[ImportedRun]) -> Iterator[str]:
    """The hyperparameters that tell the stage, as a column of the held-out groups does."""
    if len({run.stage for run in runs}) < 2:
        return
    for name in dict.fromkeys(name for run in runs for name in run.values):
        pairs = {(repr(run.values.get(name)), run.stage) for run in runs}
        if len(pairs) == len(dict(pairs)):
            yield name


def _of_sheet(sheet: SideTable, ignore: Collection[str], journal: Journal) -> list[ImportedRun]:
    header = sheet.header
    columns = sheet.columns
    places = {name: header.find(name) for name in ("stage", *_SHARES, *_AMOUNTS, *_COUNTS, *_WORDS, *ignore)}
    missing = [name for name in ("stage", "classes", *ignore) if places[name] is None]
    if places["precision_macro"] is None and places["precision_present"] is None:
        missing.append("precision_macro")
    if missing:
        raise InputError(
            f"{sheet.name} has no column {', '.join(missing)}. Its columns: {header.describe()}."
        )
    known = {name: columns[at] for name, at in places.items() if at is not None and name not in ignore}
    if not {"stage", "classes"} <= set(known) or not {"precision_macro", "precision_present"} & set(known):
        raise InputError("--ignore cannot leave out stage, classes or the score.")
    cells = {name: _known(name, column, sheet) for name, column in known.items()}
    groups = _groups(sheet, places.values(), cells["stage"])
    cells |= {role: _texts(column) for role, column in groups.items()}
    settings = {}
    remarks = {}
    for at, column in enumerate(columns):
        name = header.written[at]
        if any(column is taken for taken in (*known.values(), *groups.values())):
            continue
        score = _UNCLEAR_SCORE.fullmatch(header.names[at])
        is_only_recall = score is not None and "recall_macro" not in known
        is_bookkeeping = not name or (_BOOKKEEPING.fullmatch(header.names[at]) and not is_only_recall)
        if at in places.values() or is_bookkeeping:
            remarks[name or header.names[at]] = _texts(column)
        elif score:
            measure = "f1" if score["measure"] == "f1" else "recall"
            raise InputError(
                f"{sheet.name} has the column {name}. If that is the mean over the classes, call it "
                f"{measure}_macro. If not, --ignore it."
            )
        else:
            header.find(name)  # refuses two columns of one name
            settings[f"table.{name}" if name in COLUMNS else name] = _setting(column, sheet)
    if kept := [name for name, texts in remarks.items() if any(texts)]:
        journal.note(f"kept as tags, not as hyperparameters: {', '.join(kept)}.", sheet.name)
    return [
        _run(f"{sheet.name}, row {row}", _row(cells, at), _row(settings, at), _row(remarks, at))
        for at, row in enumerate(known["stage"].rows)
    ]


def _row(columns: Mapping[str, Sequence[Any]], at: int) -> dict[str, Any]:
    """Its cells that are filled in, by column."""
    return {name: cells[at] for name, cells in columns.items() if cells[at] is not None}


def _groups(sheet: SideTable, taken: Collection[int | None], stages: Sequence[Any]) -> dict[str, Column]:
    """The column of people, and with it that of their folds. Neither is a hyperparameter."""
    free = {name: sheet.columns[at] for at, name in enumerate(sheet.header.names) if at not in taken}
    people = [name for name in free if names_people(name)]
    if not people:
        people = [name for name in free if _names_tested_people(name, free[name], stages)]
    if len(people) > 1:
        raise InputError(
            f"{sheet.name} has several columns of people: {', '.join(people)}. --ignore all but one."
        )
    if not people:
        return {}
    return {"person": free[people[0]]} | ({"fold": free["fold"]} if "fold" in free else {})


def _names_tested_people(name: str, column: Column, stages: Sequence[Any]) -> bool:
    """As `test_subject` does, or a bare `held_out` with several values in the stage that holds out people."""
    if not _HELD_OUT.fullmatch(name):
        return names_people(_TESTED.sub("", name))
    cells = zip(_texts(column), stages, strict=True)
    return len({text for text, stage in cells if names_people(str(stage).removeprefix("cross_"))}) > 1


def _run(place: str, cells: dict[str, Any], values: dict[str, Any], remarks: dict[str, str]) -> ImportedRun:
    figures = {name: cells[name] for name in (*_SHARES, *_AMOUNTS) if name in cells}
    if "precision_macro" in figures:  # it is never above the mean over the present classes
        figures.setdefault("precision_present", figures["precision_macro"])
    by_plain_name = {plain(key): value for key, value in values.items()}
    length = by_plain_name.get("window_length")
    step = by_plain_name.get("window_step")
    if isinstance(length, int) and isinstance(step, int) and min(length, step) > 0:
        figures.setdefault("overlap", max(0.0, (length - step) / length))
    not_held_out = ("train",) if cells.get("stage") == RANDOM else ("train", RANDOM)
    for name, value in by_plain_name.items():
        if (side := _SIDE.fullmatch(name)) and str(value).lower().startswith(not_held_out):
            raise InputError(f'{place}: {side[1]} is "{value}". Keep only held-out scores.')
    if missing := [name for name in ("stage", "classes") if name not in cells]:
        raise InputError(f"{place} has no {missing[0]}. Fill it in, or remove a row that is no run.")
    if "precision_present" not in figures and cells.get("outcome") != "pruned":
        raise InputError(f"{place} has no score. A bad training is a result: a run that diverged scores 0.")
    if not 2 <= cells["classes"] <= cells.get("trained_classes", math.inf):
        raise InputError(
            f"{place}: classes is {cells['classes']}, but must be from 2 up to the trained classes."
        )
    return ImportedRun(
        stage=cells["stage"],
        role=cells.get("role", ""),
        repeat=cells.get("repeat"),
        outcome=cells.get("outcome", "ok"),
        classes=cells["classes"],
        figures=figures,
        values=values,
        trained_classes=cells.get("trained_classes"),
        person=cells.get("person"),
        fold=cells.get("fold"),
        remarks=remarks,
        place=place,
    )


def _known(name: str, column: Column, sheet: SideTable) -> list[Any]:
    if name == "stage" or name in _WORDS:
        values: list[Any] = [text and plain(text) for text in _texts(column)]
        pattern = "|".join(_WORDS.get(name, (RANDOM, "cross_.+")))
        wrong = [value is not None and not re.fullmatch(pattern, value) for value in values]
        rule = " or ".join(_WORDS.get(name, (RANDOM, "cross_<axis>, such as cross_subject")))
    else:
        numbers = sheet.numbers(column, percent=True)
        wrong = ~np.isnan(numbers) & ~((numbers >= 0) & (numbers <= (1 if name in _SHARES else 2**53)))
        rule = "a share between 0 and 1" if name in _SHARES else "a number of 0 or more"
        if name in (*_COUNTS, "epochs", "best_epoch"):
            wrong |= np.nan_to_num(numbers, posinf=0, neginf=0) % 1 != 0
            rule = "a whole number"
        values = [
            None if math.isnan(n) or bad else _simplest(n) for n, bad in zip(numbers, wrong, strict=True)
        ]
    if any(wrong):
        raise InputError(f"{column.quote(list(wrong).index(True))} must be {rule}.")
    return values


def _setting(column: Column, sheet: SideTable) -> list[Any]:
    """Numbers as numbers, so that `1e-3` and `0.001` are one configuration. `007` stays text."""
    if pa.types.is_nested(column.cells.type):
        return json.loads(json.dumps(column.cells.to_pylist(), default=str))
    texts = _texts(column)
    distinct = {text.lower() for text in texts if text is not None}
    if distinct <= {"true", "false"}:
        return [text and text.lower() == "true" for text in texts]
    if not any(re.match(r"0\d|\d{16,}$|true$|false$", text) for text in distinct):
        with suppress(InputError):
            numbers = sheet.numbers(column)
            if not np.isinf(numbers).any():  # a word such as `none` is a setting, though it reads as missing
                words = [t if t and t.isalpha() and t.lower() != "nan" else None for t in texts]
                return [w if math.isnan(n) else _simplest(n) for n, w in zip(numbers, words, strict=True)]
    return texts


def _texts(column: Column) -> list[str | None]:
    return [text or None for text in column.texts()]


def _simplest(number: float) -> int | float:
    return int(number) if float(number).is_integer() else float(number)


def _each_once(runs: list[ImportedRun], journal: Journal) -> list[ImportedRun]:
    """Two exports set end to end list some runs twice."""
    first: dict[tuple[Any, ...], ImportedRun] = {}
    for row, run in enumerate(runs):
        known = first.setdefault((run.config_hash, run.stage, run.person, run.remark(_RUN_ID) or row), run)
        if replace(known, repeat=run.repeat) != run:
            raise InputError(
                f"{run.place} and {known.place} are both the run {run.remark(_RUN_ID)} in {run.stage}, "
                "but differ. Remove one, or give each run its own id."
            )
    journal.count("rows that repeat a run's id, counted once", len(runs) - len(first))
    return list(first.values())


def _with_roles(runs: list[ImportedRun]) -> list[ImportedRun]:
    """A numbered run is a repeat. In a table that says nothing of it, so is one of several alike."""
    silent = not any(run.role or run.repeat is not None for run in runs)
    alike = Counter((run.config_hash, run.stage) for run in runs)

    def role(run: ImportedRun) -> str:
        repeated = alike[run.config_hash, run.stage] > 1 if silent else run.repeat is not None
        return run.role or ("repeat" if repeated else "screening")

    return [replace(run, role=role(run)) for run in runs]


def _keyed(runs: list[ImportedRun], journal: Journal) -> list[ImportedRun]:
    """No score enters a key: collapsed runs all score the same, and each of them counts."""
    keyed: dict[str, ImportedRun] = {}
    seen: Counter[tuple[Any, ...]] = Counter()
    for run in runs:
        identity = (run.config_hash, run.stage, run.role, run.repeat, *filter(None, [run.person]))
        key = _digest([*identity, 0 if run.role == "repeat" and run.repeat is not None else seen[identity]])
        seen[identity] += 1
        if key not in keyed:
            keyed[key] = replace(run, run_key=key)
        elif keyed[key] == run:
            journal.count("rows that repeat a numbered run, counted once")
        else:
            raise InputError(
                f"{run.place} and {keyed[key].place} are both repeat {run.repeat} of one configuration in "
                f"{run.stage}, but differ. Give each run its own number."
            )
    return list(keyed.values())


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
