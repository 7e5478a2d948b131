"""A training as MLflow holds it: how its record becomes tags, and how they are read again."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import some
from ..tables import DEVELOP, HELDOUT, LEARNING, REPEAT, ROTATION, SCREENING, SELECTION
from . import format as fmt
from .declaration import RunRecord, describe_configuration

_REMARK = "table."  # before the columns of an imported table that are no hyperparameters


def _tag(name: str) -> Any:
    return property(lambda run: run.tags.get(name))


def _whole(name: str) -> Any:
    return property(lambda run: int(run.tags[name]) if name in run.tags else None)


@dataclass(frozen=True, slots=True)
class StoredRun:
    """An MLflow run, with the latest value of each metric. Only the store and its writer read `tags`,
    `params` and `metrics`; the rest of the code goes by the properties, which are None where a tag lacks."""

    run_id: str
    status: str
    start_time: int  # ms
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]
    deleted: bool = False  # in MLflow, and not yet purged

    kind, name = _tag(fmt.KIND), _tag("mlflow.runName")
    run_key, config_hash, data, split = map(_tag, ("run_key", "config_hash", "data", "split"))
    stage, role, outcome, engine = map(_tag, ("stage", "role", "outcome", "engine"))
    breach = _tag("breach")
    person, fold = _tag("person"), _tag("fold")  # of a row in a table of scores
    device, host, rotated_axis, rotated_group = map(_tag, ("device", "host", "rotated_axis", "rotated_group"))
    repeat, attempt, seed, trained_classes = map(_whole, (*fmt.WHOLE_TAGS, "trained_classes"))

    @property
    def finished(self) -> bool:
        """Whether it is whole. Only such runs count."""
        return self.status == "FINISHED"

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """By dotted key, with their types."""
        return {fmt.decode_name(name): fmt.decode_value(text) for name, text in self.params.items()}

    @property
    def figures(self) -> Mapping[str, float]:
        """Its held-out measures, and what it measured of itself, such as `epochs` and `train_seconds`."""
        return self.metrics

    @property
    def remarks(self) -> dict[str, str]:
        """Of an imported run: its ids, dates and the like."""
        found = {name: text for name, text in self.tags.items() if name.startswith(_REMARK)}
        return {fmt.decode_name(name.removeprefix(_REMARK)): text for name, text in found.items()}

    @property
    def scorings(self) -> list[str]:
        """The keys of its whole scorings."""
        return [name.removeprefix(fmt.SCORING_TAG) for name in self.tags if name.startswith(fmt.SCORING_TAG)]

    def has(self, *keys: str) -> bool:
        """Whether it has all these scorings."""
        return all(fmt.SCORING_TAG + key in self.tags for key in keys)

    def score(self, measure: str, key: str = HELDOUT) -> float | None:
        """Its stored metric on the scoring with this key, if it has one."""
        return self.metrics.get(fmt.metric_name(key, measure))

    def summary(self, key: str = HELDOUT) -> dict[str, Any]:
        """As `Scoring.summary` gave it."""
        return json.loads(self.tags[fmt.SCORING_TAG + key])


def run_name(record: RunRecord, searched: Sequence[str] = ()) -> str:
    """It begins with what tells the run from those beside it, since the UI cuts a name's end.

    That is `s07 #002` for a person's fold, `#007` in an ensemble, and in a search the configuration.
    """
    configuration = describe_configuration(record.config_hash, record.hyperparameters, searched)
    number = None if record.repeat is None else f"#{record.repeat:03d}"
    if record.role in (ROTATION, LEARNING, DEVELOP):
        groups = [group for own in record.held_out.values() for group in own]
        words = [some(groups, 2)[:80] if groups else None, number, record.stage, configuration]
    elif record.role in (SCREENING, SELECTION) and searched:
        words = [configuration, number, record.stage]
    else:
        words = [number, record.stage, configuration]
    return " ".join(filter(None, [*words, record.role]))[:250]


def record_tags(record: RunRecord, searched: Iterable[str] = ()) -> dict[str, str]:
    """The tags by which a training is found, in code and in the MLflow UI."""
    tags = {name: getattr(record, name, None) for name in (*fmt.TEXT_TAGS, *fmt.WHOLE_TAGS, "breach")}
    tags |= {name: record.environment.get(name) for name in ("host", "device")}
    tags["held_out"] = (
        "; ".join(f"{axis}: {', '.join(groups)}" for axis, groups in record.held_out.items()) or None
    )
    if record.role == REPEAT:
        name = describe_configuration(record.config_hash, record.hyperparameters, searched)
        tags["ensemble"] = f"{record.stage} {name} attempt {record.attempt or 1}"
    if record.role == ROTATION:
        for axis, groups in record.held_out.items():
            if len(groups) == 1:  # a fold of several people has no score of one
                tags |= {"rotated_axis": axis, "rotated_group": groups[0]}
    return {fmt.KIND: fmt.TRAINING} | {
        name: str(value)[:1000] for name, value in tags.items() if value is not None
    }


def summary_tag(key: str, summary: Mapping[str, Any]) -> dict[str, str]:
    """The tag that makes a scoring count. The groups' scores are left out where they would not fit."""
    short = {name: value for name, value in summary.items() if name != "groups"}
    whole = json.dumps(summary if summary.get("groups") else short)
    return {fmt.SCORING_TAG + key: whole if len(whole) <= fmt.LONGEST_TAG else json.dumps(short)}


def imported_tags(
    remarks: Mapping[str, str],
    classes: int,
    trained_classes: int | None,
    person: str | None,
    fold: str | None,
) -> dict[str, str]:
    """What stands for the scoring of a run that was made elsewhere."""
    tags = {f"{_REMARK}{fmt.encode_name(name)}"[:250]: text[:5000] for name, text in remarks.items()}
    known = {"trained_classes": trained_classes, "person": person, "fold": fold}
    tags |= {name: str(value) for name, value in known.items() if value is not None}
    return tags | summary_tag(HELDOUT, {"scored_on": HELDOUT, "classes": classes})
