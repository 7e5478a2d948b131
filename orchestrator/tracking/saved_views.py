"""Our saved views of MLflow's table of runs. Neither has the random split, which would lead any ranking."""

import json
from collections.abc import Iterable

from ...analysis import RANDOM
from ...analysis.measures import direction
from ...analysis.store import Declaration
from ...analysis.store import format as fmt
from ...analysis.verdict import binding_measure

CHOSEN = "search"  # the tag that says "winner" on the runs by which the candidate was chosen
_MOST_SEARCHED = 6  # keys that get a column


def saved_views(declaration: Declaration | None) -> dict[str, str]:
    """As tags of the experiment."""
    views = {fmt.TABLE: _all_runs(declaration)}
    if declaration and declaration.choice:
        views[fmt.CHOICE_TABLE] = _choosing_runs(declaration)
    return {f"mlflow.sharedViewState.{name}": json.dumps(view) for name, view in views.items()}


def _all_runs(declaration: Declaration | None) -> dict[str, object]:
    """MLflow nests a filtered table only if it is sorted by time."""
    figures = (binding_measure(declaration), "median", "q05", "done", "planned")
    columns = [
        "params.`model.name`",
        "tags.`stage`",
        *(f"metrics.`{name}`" for name in figures),
        *(f"tags.`{name}`" for name in ("result", "role", "verdict")),
        *_searched_columns(declaration),
    ]
    return _view(columns, f"tags.stage != '{RANDOM}'") | {"orderByKey": "attributes.start_time"}


def _choosing_runs(declaration: Declaration) -> dict[str, object]:
    choice = declaration.choice
    assert choice is not None
    measure = binding_measure(declaration)
    score = f"metrics.`{fmt.metric_name(choice.key, measure)}`"
    columns = [f"tags.`{CHOSEN}`", score, "params.`model.name`", *_searched_columns(declaration)]
    tags = {"role": choice.role, "split": choice.split, "data": declaration.data}
    wanted = " and ".join(f"tags.{name} = '{value}'" for name, value in tags.items())
    return _view(columns, wanted) | {"orderByKey": score, "orderByAsc": direction(measure) < 0}


def _view(columns: list[str], wanted: str) -> dict[str, object]:
    return {"selectedColumns": columns, "columnOrder": columns, "searchFilter": wanted}


def _searched_columns(declaration: Declaration | None) -> Iterable[str]:
    keys = [key for key in (declaration.searched if declaration else ()) if key != "model.name"]
    return [f"params.`{fmt.encode_name(key)}`" for key in keys[:_MOST_SEARCHED]]
