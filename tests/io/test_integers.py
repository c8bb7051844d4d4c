import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fivesigma as fs
from fivesigma.io.reading import read_columns

BIG = 2**60


@pytest.fixture(params=["parquet", "csv"])
def write(request, tmp_path):
    def write_file(name, ids, datatype):
        path, x = tmp_path / f"{name}.{request.param}", np.arange(len(ids)) + 0.5
        if request.param == "parquet":
            pq.write_table(pa.table({"x": x, "e": pa.array(ids, datatype)}), path)
        else:
            path.write_text("x,e\n" + "".join(f"{a},{b}\n" for a, b in zip(x, ids, strict=True)))
        return path

    return write_file


@pytest.mark.parametrize("datatype", [pa.int64(), pa.uint64()])
@pytest.mark.parametrize("more", [[], [None]])
@pytest.mark.parametrize(
    ("cut", "kept"),
    [
        ("e % 2 == 0", [0, 2]),
        ("e % 2.0 == 1", [1, 3]),
        (f"e % 1e6 == {(BIG + 2) % 10**6}", [2]),
        (f"e == {BIG + 1}", [1]),
        ("e - 2^60 > 1", [2, 3]),
        ("e <= 2.0**60", [0]),
        ("e // 2 % 2 == 1", [2, 3]),
        ("(e * e + 1) % 4 == 2", [1, 3]),
        ("abs(-e) % 4 == 3", [3]),
        ("max(e, 2^60 + 2) == e", [2, 3]),
    ],
)
def test_cuts_are_exact(write, datatype, more, cut, kept):
    path = write("a", [BIG, BIG + 1, BIG + 2, BIG + 3, *more], datatype)
    sample = fs.read(path, cut=cut, groups="e")
    assert sample.groups.tolist() == [BIG + each for each in kept]


def test_an_id_made_by_arithmetic_is_exact(write):
    path = write("a", [1, 2], pa.int32())
    assert fs.read(path, groups="300000 * 1e13 + e").groups.tolist() == [
        3 * 10**18 + 1,
        3 * 10**18 + 2,
    ]


@pytest.mark.parametrize(
    ("first", "datatype", "second"),
    [
        ([BIG, BIG + 1], pa.int64(), [BIG + 1, BIG + 2]),
        ([BIG, BIG + 1], pa.int64(), [2**63, 2**63 + 1]),
        ([-1, -2], pa.int64(), [2**64 - 1, 2**64 - 2]),
        ([1.0, 2.0], pa.float64(), [BIG, BIG + 1]),
        ([1, 2], pa.int8(), [2, 3]),
    ],
)
def test_ids_stay_exact_across_files(write, first, datatype, second):
    paths = [write("a", first, datatype), write("b", second, pa.uint64())]
    expected = [str(int(each)) for each in first + second]
    assert fs.read(paths, groups="e").groups.astype(str).tolist() == expected
    both = fs.read(paths, groups=["e", "x > 9"]).groups
    assert both.tolist() == [f":{each}:0" for each in expected]


def test_signed_and_unsigned_columns_join_as_integers(write):
    paths = [write("a", [-1, BIG + 1], pa.int64()), write("b", [BIG + 2], pa.uint64())]
    assert read_columns(paths).table["e"].tolist() == [-1, BIG + 1, BIG + 2]
