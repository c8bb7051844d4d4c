import gzip

import numpy as np
import pytest

import fivesigma as fs
from fivesigma.io import text as text_reader

CLEAN = "pt,eta,n\n1.5,-0.25,3\n1234.5,0.5,4\n2.25,1e-3,5\n"
VALUES = [[1.5, -0.25, 3], [1234.5, 0.5, 4], [2.25, 0.001, 5]]
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, name="events.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return fs.read(tmp_path / name, **options)

    return write_and_read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " \t\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("\n", "\n# 1,2,3\n"),
        CLEAN.replace("4\n", "4 # odd one\n"),
        CLEAN.strip(),
        "\ufeff" + CLEAN,
        "Run 7 selection\n\n" + CLEAN,
        "Selected events,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        f"{HEADER}\n[GeV],[1],[1]\n{BODY}",
        "# " + CLEAN,
        "# " + CLEAN.replace(",", " "),
        " PT , Eta , N \n" + BODY,
        '"pt","eta","n"\n' + BODY.replace("1.5", '"1.5"'),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234.5", '"1,234.5"'),
        CLEAN.replace("-0.25", "−0.25").replace("1e-3", "1D-3"),
    ],
)
def test_files_as_people_save_them(read, text):
    assert read(text, columns=["pt", "eta", "n"]).values.tolist() == VALUES


def test_gzip(read):
    assert read(gzip.compress(CLEAN.encode()), "events.csv.gz").values.tolist() == VALUES


@pytest.mark.parametrize("text", [BODY, BODY.replace(",", " "), "Title\n" + BODY, "0,1,2\n" + BODY])
def test_columns_without_a_header_are_numbered(read, text):
    assert read(text).values.tolist() == VALUES
    assert read(text, columns=[2, "2 * `0`"], cut="`1` > 0").values.tolist() == [
        [4, 2469],
        [5, 4.5],
    ]


def test_an_index_is_left_out_and_text_is_kept_apart(read):
    text = ",kind,x\n0,K plus,1.5\n1,pi,2.5\n"
    assert read(text).columns == ("x",)
    assert read(text, cut="kind == 'K plus'").values.tolist() == [[1.5]]


@pytest.mark.parametrize("first", ["1.5 NA NA", "1.5 nan nan"])
def test_a_first_event_with_missing_values_is_kept(read, first):
    assert len(read(f"x y z\n{first}\n2.5 1 2\n3.5 1 2\n4.5 1 2\n", columns="x")) == 4


def test_a_weight_expression_takes_no_column_away(read):
    assert read(CLEAN, weights="1 / pt").columns == ("pt", "eta", "n")


def test_long_event_numbers_keep_every_digit(read):
    assert len(set(read(f"x,id\n0.5,{2**63}\n1.5,{2**63 + 1}\n2.5,1\n", groups="id").groups)) == 3
    sample = read(f"x,event\n1.5,{2**60}\n2.5,{2**60 + 1}\n", groups="event")
    assert sample.groups.tolist() == [2**60, 2**60 + 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("pt eta\nGeV rad\n1.5 2.5\n", "could be the header"),
        ("x,y\n" + "1.5,\n" * 400 + "2.5,3.5\n", "column 'y' has 400 NaN"),
        (CLEAN.replace("-0.25", "(0.25)").replace("1e-3", "(0.1)"), "line 2, column 'eta'"),
        (HEADER, "no rows of numbers"),
        (CLEAN.replace("2.25", "2.25 GeV"), "line 4, column 'pt': '2.25 GeV' is not a number"),
        (CLEAN.replace("1.5", "oops"), "line 2, column 'pt'"),
        ("pt,n\noops,n/a\n1.5,2\n2.5,3\n3.5,4\n", "line 2, column 'pt'"),
        (CLEAN.replace("1234.5", "1,234.5"), "line 3 has 4 cells"),
        (CLEAN.replace("1.5", "1,001.5"), "line 2 has 4 cells"),
        (CLEAN[:-8], "line 4 has 1 cells"),
        (CLEAN.replace("0.5,", ","), "column 'eta' has 1 NaN"),
        (CLEAN.replace(".", ","), "decimal commas"),
        ("x\n1,5\n2,25\n3,5\n", "decimal commas"),
        ("x;y\n1,234;5\n2,500;6\n", "decimal comma or a thousands separator"),
        ("x;y\n1,5;5\n2.25;6\n", "line 3, column 'x'"),
        (CLEAN.replace("eta", "pt"), "appears 2 times"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(fs.InputError, match=message):
        read(text)


def test_quick_and_careful_chunks_agree(read, rng, monkeypatch):
    monkeypatch.setattr(text_reader, "_CHUNK_BYTES", 2000)
    values = rng.normal(size=(2000, 2))
    lines = [f"{x!r},{y!r}" for x, y in values.tolist()]
    lines[900:900] = ["# a comment, late", ","]
    assert np.array_equal(read("\n".join(lines)).values, values)
    with pytest.raises(fs.InputError, match="line 2003, column '1'"):
        read("\n".join([*lines, "1,x"]))
