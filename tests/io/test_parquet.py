import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fivesigma as fs
from fivesigma.io.reading import read_columns

FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5], "n": [4, 0, 7]}, index=[5, 3, 9])


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pa.array([False, None]), [0, np.nan]),
        (pa.array([3, None], pa.uint8()), [3, np.nan]),
        (pa.array([0.5, None], pa.float32()), [0.5, np.nan]),
        (pa.array([0.5, None]).dictionary_encode(), [0.5, np.nan]),
        (pa.array([decimal.Decimal("0.3"), None]), [0.3, np.nan]),
        (pa.array([decimal.Decimal("3"), None]), [3, np.nan]),
        (pa.array([None, None]), [np.nan, np.nan]),
        (pa.array(["µ", None]), ["µ", ""]),
        (pa.array(["007", None]), ["007", ""]),
        (pa.array(["K", None]).dictionary_encode(), ["K", ""]),
        (pa.array([b"K", None]), ["K", ""]),
        (pa.array([b"\xffK", None], pa.binary(2)), ["\\xffK", ""]),
        (pa.array([datetime.date(2016, 5, 1), None]), ["2016-05-01", ""]),
        (pa.array([{"pt": 1.5}, None]), [1.5, np.nan]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_null_is_never_a_value(tmp_path, column, expected):
    pq.write_table(pa.table({"c": column}), tmp_path / "a.parquet")
    (values,) = read_columns(tmp_path / "a.parquet").table.values()
    np.testing.assert_equal(values.tolist(), expected)


def test_integers_and_flags_keep_their_type(tmp_path):
    table = {"n": np.int16([1, 2]), "flag": np.array([True, False])}
    pq.write_table(pa.table(table), tmp_path / "a.parquet")
    found = read_columns(tmp_path / "a.parquet").table
    assert [found[name].dtype for name in table] == [np.int16, bool]


def test_a_null_is_no_event_id(tmp_path):
    pq.write_table(pa.table({"x": [1, 2, 3], "id": ["a", None, None]}), tmp_path / "a.parquet")
    with pytest.raises(fs.InputError, match="2 missing IDs"):
        fs.read(tmp_path / "a.parquet", groups="id")


@pytest.mark.parametrize(
    ("frame", "index"),
    [
        (FRAME, "__index_level_0__"),
        (FRAME.rename_axis("__null_dask_index__"), "__null_dask_index__"),
        (FRAME.rename_axis("Unnamed: 0").reset_index(), "Unnamed: 0"),
        (FRAME.set_index([FRAME.index, FRAME.index]), "__index_level_1__"),
    ],
)
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_an_index_is_read_only_by_name(tmp_path, frame, index, suffix):
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"a.{suffix}")
    assert fs.read(path).columns == ("x", "n")
    if suffix == "csv":
        index = "Unnamed: 0" if "level" in index else index
    assert fs.read(path, columns=index).values.ravel().tolist() == [5, 3, 9]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    "frame", [FRAME.set_index("x"), FRAME.set_index("n"), FRAME.set_index("x").rename_axis(None)]
)
def test_a_variable_used_as_the_index_is_kept(tmp_path, frame, suffix):
    getattr(frame, f"to_{suffix}")(path := tmp_path / f"a.{suffix}")
    assert sorted(fs.read(path).values.T.tolist()) == FRAME.values.T.tolist()


def test_an_index_that_copies_a_column_is_left_out(tmp_path):
    FRAME.set_index("x", drop=False).to_parquet(tmp_path / "a.parquet")
    assert fs.read(tmp_path / "a.parquet").columns == ("x", "n")


def test_a_folder_is_read_as_pyarrow_reads_it(tmp_path):
    table = {"x": [0.5, 1.5, 2.5, 3.5], "year": [16, 16, 17, None], "kind": ["a b", "c", None, "c"]}
    pq.write_to_dataset(pa.table(table), tmp_path, partition_cols=["year", "kind"])
    (tmp_path / "_SUCCESS").touch()
    np.testing.assert_equal(
        {name: values.tolist() for name, values in read_columns(tmp_path).table.items()},
        {"x": table["x"], "year": [16, 16, 17, np.nan], "kind": ["a b", "c", "", "c"]},
    )
    assert fs.read(tmp_path, columns="year", cut="kind == 'a b'").values.tolist() == [[16]]
    files = fs.Files(tmp_path, columns="x", cut="year == 17")
    pieces = [piece for index in range(4) for piece in files.pieces(index) if piece]
    assert [piece.values.tolist() for piece in pieces] == [[[2.5]]]


def test_a_folder_of_other_files_needs_a_glob(tmp_path):
    FRAME.to_csv(tmp_path / "a.csv")
    with pytest.raises(fs.InputError, match="give a glob"):
        fs.read(tmp_path)


def test_text_that_looks_like_numbers_stays_text(tmp_path):
    frame = pd.DataFrame({"x": [0.5, 1.5], "code": ["007", None], "day": ["31.01.2024"] * 2})
    frame.to_parquet(tmp_path / "a.parquet")
    text = fs.read(tmp_path / "a.parquet").select(["code", "day"]).text
    assert (text["code"].tolist(), text["day"][0]) == (["007", ""], "31.01.2024")
