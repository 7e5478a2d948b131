"""Which people of a table share models, and so what can be claimed from it."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..stats import people_needed
from ..store import Finding

Fold = tuple[str, ...]  # its people


def independent_folds(
    people: Iterable[str], models: Iterable[object] | None, share: float
) -> tuple[list[Fold], Finding | None]:
    """The units of the bound, from each row's person and the model that answered it, if that is known.

    People who share a model are one fold. Where those folds are too few for a claim about a fresh training,
    or unknown, each person is one. The finding then says that the claim is only about the given models.
    """
    person_of_row, names = pd.factorize(pd.Series(people), sort=True)
    alone = [(str(name),) for name in names]
    if models is None:
        text = (
            "The table has no `fold` column, so all its people may share one model, and the luck of training "
            "is not seen. If each was held out by a training of their own, add that column."
        )
        return alone, Finding("given_models", text)
    model_of_row = len(names) + pd.factorize(pd.Series(models))[0]
    size = model_of_row.max() + 1
    links = coo_array((np.ones(len(model_of_row)), (person_of_row, model_of_row)), (size, size))
    count, fold_of = connected_components(links, directed=False)
    if count < min(len(names), people_needed(share)):
        text = (
            f"The {len(names)} people share their models, and make only {count} independent "
            f"{'fold' if count == 1 else 'folds'}. A claim about a fresh training takes "
            f"{people_needed(share)}."
        )
        return alone, Finding("given_models", text)
    return [tuple(names[fold_of[: len(names)] == fold]) for fold in range(count)], None
