import awkward as ak
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fivesigma as fs

COLUMNS = {"x": [1.0, 2.0, 3.0], "y": [4, 5, 6]}
STRUCTURED = np.array([(1, 4), (2, 5), (3, 6)], [("x", "f4"), ("y", "i2")])


@pytest.mark.parametrize(
    "events", [COLUMNS, pd.DataFrame(COLUMNS), ak.Array(COLUMNS), pa.table(COLUMNS), STRUCTURED]
)
def test_every_kind_of_table_gives_the_same_sample(events):
    sample = fs.Sample(events)
    assert sample.columns == ("x", "y")
    assert sample.values.tolist() == [[1, 4], [2, 5], [3, 6]]


@pytest.mark.parametrize("events", [[1, 2, 3], pd.Series([1, 2, 3]), ak.Array([1, 2, 3])])
def test_one_variable_becomes_one_column(events):
    assert fs.Sample(events).values.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize(
    ("events", "options", "message"),
    [
        ([], {}, "no events"),
        ({"x": ["1", "2"]}, {}, "column 'x' must be real numbers"),
        (pd.DataFrame({"x": ["1", "2"]}), {}, "column 'x' must be real numbers"),
        (ak.Array({"x": [[1, 2], [3]]}), {}, "column 'x' must be real numbers"),
        ([1j, 2j], {}, "real numbers"),
        (np.zeros((2, 2, 2)), {}, r"shape \(2, 2, 2\)"),
        ({"x": [1, 2], "y": [1]}, {}, "column 'y' has shape"),
        ([1, 2], {"weights": [1]}, "one for each event"),
        ([1, 2], {"groups": [1, np.nan]}, "1 missing IDs"),
        ([1, 2], {"groups": ["a", None]}, "1 missing IDs"),
        ([1, 2], {"weights": [1, np.inf]}, "weights has 1 NaN"),
        ({"x": [1, 2, 3], "pt": [np.nan, np.inf, 1]}, {}, "column 'pt' has 2 NaN"),
        (np.ma.array([1, 2], mask=[0, 1]), {}, "has 1 NaN"),
        (ak.Array([1, None]), {}, "has 1 NaN"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), {}, "appears twice"),
    ],
)
def test_bad_input_names_the_cause(events, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.Sample(events, **options)


def test_text_columns_are_kept_apart():
    sample = fs.Sample(pd.DataFrame({"x": [1, 2, 3], "kind": pd.Categorical(["K", "pi", "K"])}))
    assert (sample.columns, sample.text["kind"].tolist()) == (("x",), ["K", "pi", "K"])
    assert "Left out as text, which fs.compare tests: kind." in fs.energy_test(sample, sample).notes


def test_dropping_is_asked_for_and_counted():
    sample = fs.Sample(
        [1, np.nan, 3, 4], weights=[1, 1, np.inf, 2], groups=list("abcd"), drop_nonfinite=True
    )
    assert (sample.values.ravel().tolist(), sample.groups.tolist()) == ([1, 4], ["a", "d"])
    other = fs.Sample([1, 2, np.nan], drop_nonfinite=True)
    assert "Dropped 1 events with NaN or inf from b." in fs.energy_test([1, 2, 3], other).notes


def test_the_callers_array_is_untouched(rng):
    events = rng.normal(size=(50, 2))
    before = events.copy()
    fs.energy_test(events, events + 1)
    assert events.flags.writeable
    assert np.array_equal(events, before)


def test_effective_size_survives_extreme_units():
    assert fs.Sample(
        [1, 2, 3], weights=np.array([1, 1, 2]) * 1e-200
    ).effective_size == pytest.approx(16 / 6)


@pytest.mark.parametrize("wrap", [dict, fs.Sample])
def test_columns_picks_from_a_table_and_never_renames_it(wrap):
    table = wrap({"x": [1.0, 2.0], "y": [3.0, 4.0], "w": [1.0, 0.5], "event": [7, 7]})
    sample = fs.Sample(table, columns=["y", "X"], weights="w", groups="event")
    assert sample.values.tolist() == [[3, 1], [4, 2]]
    assert (sample.weights.tolist(), sample.groups.tolist()) == ([1, 0.5], [7, 7])
    assert fs.Sample(table, weights="w").columns == ("x", "y", "event")
    with pytest.raises(fs.InputError, match="no column 'z'; the columns are: x, y"):
        fs.Sample(table, columns="z")


def test_columns_names_a_plain_array():
    assert fs.Sample([[1.0, 2.0]], columns=["x", "y"]).columns == ("x", "y")
    with pytest.raises(fs.InputError, match="no column 'w'"):
        fs.Sample([1.0, 2.0], weights="w")
