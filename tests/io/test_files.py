import fsspec
import numpy as np
import pandas as pd
import pytest
import uproot

import fivesigma as fs

FRAME = pd.DataFrame({"x": [0.5, 1.5, 2.5], "n": [4, 0, 7]})


@pytest.fixture
def server(tmp_path):
    """A file system that is reached by URL, as those of https:// and root:// are."""
    FRAME.to_csv(tmp_path / "a.csv.gz")
    FRAME.to_parquet(tmp_path / "a.parquet")
    FRAME.to_parquet(tmp_path / "folder", partition_cols=["n"])
    np.savez(tmp_path / "a.npz", table=FRAME.values, other=np.eye(2))
    with uproot.recreate(tmp_path / "a.root") as file:
        for name in ("one", "two"):
            file.mktree(name, {"x": float, "n": int}).extend({n: FRAME[n].values for n in FRAME})
    memory = fsspec.filesystem("memory")
    memory.put(f"{tmp_path}/", "/host:1094/store", recursive=True)
    yield "memory://host:1094/store"
    memory.rm("/host:1094", recursive=True)


@pytest.mark.parametrize(
    "name", ["a.csv.gz", "a.parquet", "folder", "a.npz:table", "a.root:two", "*.root:one"]
)
def test_urls(server, name):
    assert sorted(fs.read(f"{server}/{name}").values.tolist()) == FRAME.values.tolist()


def test_a_url_is_streamed_as_it_is(server):
    (piece,) = fs.Files(f"{server}/a.root:one", columns="x").pieces(0)
    assert piece.values.ravel().tolist() == [0.5, 1.5, 2.5]


def test_a_url_that_fails_names_the_remedy(server, monkeypatch):
    with pytest.raises(fs.InputError, match=r"b\.root: cannot be opened .* check the path"):
        fs.read(f"{server}/b.root")

    def lacks_the_package(url):
        raise ImportError("no fsspec_xrootd")

    monkeypatch.setattr(fsspec, "url_to_fs", lacks_the_package)
    with pytest.raises(fs.InputError, match="pip install fsspec-xrootd"):
        fs.read("root://127.0.0.1//a.root")


@pytest.mark.parametrize("widths", [(2, 3), (3, 2)])
@pytest.mark.parametrize("save", [np.save, np.savetxt])
def test_unnamed_columns_must_agree_in_number(tmp_path, rng, save, widths):
    for name, width in zip("ab", widths, strict=True):
        save(tmp_path / name, rng.normal(size=(5, width)))
    for options in ({}, {"columns": [0, 1]}):
        with pytest.raises(
            fs.InputError, match=f"has {widths[1]} unnamed columns and .* has {widths[0]}"
        ):
            fs.read(tmp_path / "*", **options)
    with pytest.raises(fs.InputError, match="unnamed columns"):
        list(fs.Files(tmp_path / "*", columns=[0]).pieces(1))


def test_a_column_is_of_one_kind_in_all_files(tmp_path):
    for name, cell in {"a": "K", "b": "", "c": "3"}.items():
        (tmp_path / name).write_text(f"x,kind\n0.5,{cell}\n")
    assert fs.read(tmp_path / "[ab]").text["kind"].tolist() == ["K", ""]
    with pytest.raises(fs.InputError, match="'kind' is text in some files and numbers in others"):
        fs.read(tmp_path / "[ac]")
