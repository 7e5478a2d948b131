"""How much of a column is told by whose row it is."""

import pandas as pd

from ..arrays import FloatArray, IntArray


def share_between(columns: pd.DataFrame, owner: IntArray) -> FloatArray:
    """[columns]: the share of each one's variance that lies between owners. NaN for a constant one."""
    return (columns.groupby(owner).transform("mean").var() / columns.var()).to_numpy()
