import csv

import pandas as pd
import pytest

from trueshift.analysis.tables import write_csv


def written(frame, tmp_path):
    write_csv(frame, tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-a", "-1+1", "@x", "\tx", "\rx", " =1"])
@pytest.mark.parametrize("dtype", ["str", "object", "category"])
def test_formulas_stay_text(text, dtype, tmp_path):
    frame = pd.DataFrame({text: pd.Series([text, "plain"], dtype=dtype)})
    assert written(frame, tmp_path) == [[f"'{text}"], [f"'{text}"], ["plain"]]
    assert frame.iloc[0, 0] == frame.columns[0] == text


def test_numbers_and_ordinary_text_are_untouched(tmp_path):
    frame = pd.DataFrame({"n": [-1.5, None], "mixed": [-2, "José"], "lines": ["a\r=1", None]})
    assert written(frame, tmp_path)[1:] == [["-1.5", "-2", "a\r=1"], ["", "José", ""]]
    assert list(pd.read_csv(tmp_path / "t.csv").columns) == ["n", "mixed", "lines"]


def test_a_label_that_is_a_negative_number_still_joins(tmp_path):
    assert written(pd.DataFrame({"label": ["-1", "1"]}), tmp_path)[1:] == [["-1"], ["1"]]
