import awkward as ak
import numpy as np
import pytest
import uproot

import fivesigma as fs
from fivesigma.io.reading import read_columns


@pytest.fixture
def tracks(data):
    return f"{data}/root/uproot-issue-513.root:TrkAnaNeg/trkana"


def test_branches_that_share_a_name_are_told_apart(tracks):
    first = fs.read(tracks, columns=["demcent/_time", "demcxit._time", "DEMCENT/_time"]).values[0]
    assert first == pytest.approx([487.0463, 506.2307, 487.0463], abs=1e-4)
    flight = fs.read(tracks, columns="demcxit/_time - demcent/_time", cut="demcent/_time/2 < 244")
    assert flight.values[0, 0] == pytest.approx(506.2307 - 487.0463, abs=1e-3)
    for options in ({"columns": "_time"}, {"cut": "_time > 0"}, {"weights": "_TIME"}):
        with pytest.raises(fs.InputError, match="ambiguous; name one of demcent/_time, demcmid/"):
            fs.read(tracks, **options)


def test_every_default_column_is_what_uproot_reads(tracks):
    table = read_columns(tracks).table
    with uproot.open(tracks) as tree:
        expected = {
            "demcmid/_time": tree["demcmid/_time"].array(),
            "_otime": tree["demc/_otime"].array(),
            "evtinfo.eventid": tree["evtinfo."].array()["eventid"],
            "ue.nhits": tree["ue"].array()["nhits"],
            "de.nhits": tree["de"].array()["nhits"],
            "demcent/_mom.fCoordinates.fZ": tree["demcent/_mom"].array()["fCoordinates", "fZ"],
        }
    for name, values in expected.items():
        assert table[name].tolist() == values.tolist()


def test_a_tree_written_by_geant4(data):
    sample = fs.read(data / "root/uproot-issue-250.root")
    assert len(sample) == 1000
    assert sample.table["Eabs"].sum() == pytest.approx(45619.549, abs=1e-3)


@pytest.mark.parametrize("name", ["x", "leaflist.x", "leaflist/x"])
def test_a_leaf_list(data, name):
    path = data / "root/uproot-leaflist.root"
    assert fs.read(path, columns=name).values.ravel().tolist() == [1.1, 2.2, 3.3, 4, 5.5]
    assert fs.read(path, weights=name).columns == ("leaflist.y", "leaflist.z")


def test_structs_optional_fields_and_dotted_names(tmp_path):
    fields = {
        "mu": ak.Array([{"pt": 1.5, "v": {"x": 2}}, {"pt": 2.5, "v": {"x": 3}}]),
        "e": ak.Array([{"pt": 7.0}, None]),
        "pt": np.array([8.0, 9.0]),
        "B": np.array([3.0, 4.0]),
        "B.mass": np.array([5.0, 6.0]),
        "pair": ak.Array([(1, 2.5), (3, 4.5)]),
        "event": ak.Array([2**60 + 1, None]),
        "flag": ak.Array([False, None]),
        "kind": ak.Array(["K", None]),
        "jets": ak.Array([[{"pt": 1.0}], []]),
    }
    with uproot.recreate(path := tmp_path / "a.root") as file:
        file.mkrntuple("events", fields)
    expected = {
        "mu.pt": [1.5, 2.5],
        "mu.v.x": [2, 3],
        "e.pt": [7, np.nan],
        "pt": [8, 9],
        "B": [3, 4],
        "B.mass": [5, 6],
        "pair.0": [1, 3],
        "pair.1": [2.5, 4.5],
        "event": [2.0**60, np.nan],
        "flag": [0, np.nan],
        "kind": ["K", ""],
    }
    np.testing.assert_equal(read_columns(path).table, expected)
    for name, values in expected.items():
        np.testing.assert_equal(read_columns(path, columns=name).table, {name: values})
    odd = fs.read(path, columns="x + B.mass", cut="event % 2 == 1", groups="event")
    assert (odd.values.tolist(), odd.groups.tolist()) == ([[7]], [2**60 + 1])
