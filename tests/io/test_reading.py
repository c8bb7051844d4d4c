import numpy as np
import pandas as pd
import pytest
import uproot

import fivesigma as fs
from fivesigma.io.reading import read_columns

TABLE = {
    "pt": np.array([1.0, 3.0, 5.0, 9.0]),
    "n": np.uint8([0, 1, 200, 3]),
    "sw": np.array([1, 2, -1, 4.0]),
}


def write_tree(path, names=("events",)):
    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        for name in names:
            file.mktree(name, {key: values.dtype for key, values in TABLE.items()}).extend(TABLE)


def write_ntuple(path):
    with path.open("w+b") as stream, uproot.recreate(stream) as file:
        file.mkrntuple("events", TABLE)


WRITERS = {
    "tree.root": write_tree,
    "ntuple.root": write_ntuple,
    "a.parquet": lambda path: pd.DataFrame(TABLE, index=[5, 3, 9, 1]).to_parquet(path),
    "a.csv": lambda path: pd.DataFrame(TABLE).to_csv(path),
    "a.npz": lambda path: np.savez(path, **TABLE),
    "a.npy": lambda path: np.save(path, pd.DataFrame(TABLE).to_records(index=False)),
}


@pytest.fixture(params=WRITERS)
def path(request, tmp_path):
    path = tmp_path / f"run 12:30 [{request.param[0]}] {request.param}"
    WRITERS[request.param](path)
    return path


def test_one_syntax_for_every_format(path):
    assert set(fs.read(path).columns) == set(TABLE)
    sample = fs.read(
        str(path), columns=["log(pt)", "n * n - 2"], cut="pt > 2 && sw != 4", weights="sw"
    )
    assert sample.values.tolist() == [[np.log(3), -1], [np.log(5), 39_998]]
    assert sample.weights.tolist() == [2, -1]
    assert fs.read(path, weights="sw", groups="n").columns == ("pt",)


def test_mistakes_name_the_remedy(path):
    with pytest.raises(fs.InputError, match="did you mean 'pt'"):
        fs.read(path, columns=["ptt"])
    with pytest.raises(fs.InputError, match="leaves none of its 4 events"):
        fs.read(path, cut="pt > 99")
    with pytest.raises(fs.InputError, match=r"'log\(n\)' has 1 NaN"):
        fs.read(path, columns=["log(n)"])


def test_columns_come_unchecked(path):
    selected = read_columns(path, columns=["log(n)", "pt"], cut="pt < 9", weights="sw", groups="n")
    assert selected.table["log(n)"].tolist() == [-np.inf, 0, np.log(200)]
    assert (selected.weights.tolist(), selected.groups.tolist()) == ([1, 2, -1], [0, 1, 200])
    assert selected.sample(drop_nonfinite=True).dropped == 1


def test_a_truncated_file_is_refused(path):
    path.write_bytes(path.read_bytes()[: -9 if path.suffix == ".csv" else path.stat().st_size // 2])
    with pytest.raises(fs.InputError, match=r"truncated|cut-off"):
        fs.read(path)


@pytest.mark.parametrize(
    ("cut", "kept"),
    [
        ("pt > 2 & n < 3", [3]),
        ("pt < 2 | pt > 8", [1, 9]),
        ("2 < PT < 6", [3, 5]),
        ("!(pt > 2) or pt^2 == 81", [1, 9]),
        ("TMath::Abs(sw) == 1 and not n == 0", [5]),
        ("max(pt, n) > 1e2", [5]),
        ("-pt % 2 == 1 and pt < pi", [1, 3]),
    ],
)
def test_cuts(tmp_path, cut, kept):
    np.savez(tmp_path / "a.npz", **TABLE)
    assert fs.read(tmp_path / "a.npz", columns="pt", cut=cut).values.ravel().tolist() == kept


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        ("pt = 3", "use == to compare"),
        ("pt", "needs true or false"),
        ("n & 4", "not bitwise"),
        ("pt == 'K'", "compares text with a number"),
        ("0 > 1", "backticks"),
        ("open('x')", "the functions are"),
        ("pt.sum()", "cannot read"),
        ("pt[0] > 1", "cannot read"),
    ],
)
def test_only_arithmetic_is_evaluated(tmp_path, cut, message):
    np.savez(tmp_path / "a.npz", **TABLE)
    with pytest.raises(fs.InputError, match=message):
        fs.read(tmp_path / "a.npz", cut=cut)


def test_globs_and_trees(tmp_path):
    for name in "ab":
        write_tree(tmp_path / f"{name}.root", ("one", "folder/two"))
    assert len(fs.read([f"{tmp_path}/*.root:folder/two", f"{tmp_path}/a.root:folder/two"])) == 8
    with pytest.raises(fs.InputError, match="The trees are: one, folder/two"):
        fs.read(tmp_path / "a.root")
    with pytest.raises(fs.InputError, match="no such file"):
        fs.read(tmp_path / "*.csv")


def test_plain_arrays_and_pickles(tmp_path):
    np.save(tmp_path / "a.npy", np.eye(3))
    np.savez(tmp_path / "b.npz", events=np.eye(3), other=np.eye(2))
    assert (
        fs.read(tmp_path / "a.npy").names
        == fs.read(f"{tmp_path}/b.npz:events").names
        == ("0", "1", "2")
    )
    np.save(tmp_path / "c.npy", np.array([{}], object))
    with pytest.raises(fs.InputError, match="Python objects"):
        fs.read(tmp_path / "c.npy")


def test_run_and_event_make_one_id(tmp_path):
    (tmp_path / "a.csv").write_text("run,event,x\n1,11,0.5\n11,1,0.6\n1,11,0.7\n")
    groups = fs.read(tmp_path / "a.csv", groups=["run", "event"]).groups
    assert groups[0] == groups[2] != groups[1]


def test_public_root_files(data):
    staff = fs.read(data / "root/ntpl001_staff_rntuple_v1-0-0-0.root", cut="Nation != ''")
    assert staff.values.shape == (3354, 9)
    muons = fs.read(data / "root/uproot-Zmumu.root", columns="M", cut="Type == 'GT'")
    with uproot.open(data / "root/uproot-Zmumu.root") as file:
        tree = file["events"]
        expected = tree["M"].array(library="np")[tree["Type"].array(library="np") == "GT"]
    assert np.array_equal(muons.values[:, 0], expected)
    with pytest.raises(fs.InputError, match="'Jet_Px' is jagged"):
        fs.read(data / "root/uproot-HZZ.root", columns=["Jet_Px"])
