import gzip

import numpy as np
import pytest

import fivesigma as fs
from fivesigma.io import text as text_reader
from fivesigma.io.reading import read_columns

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
        f"{HEADER}\nGeV,,\n---,---,---\n{BODY}",
        f"{HEADER}\n-,-,\n{BODY}",
        "2016\nRows:,3\n" + CLEAN,
        CLEAN.replace("4\n", "4 #odd, that\n"),
        CLEAN.replace("4\n", "4\n#9.5,1,2\n#Run 7, 2016\n"),
        CLEAN.replace(",", " ").replace("\n", " \n  "),
        CLEAN.replace("1234.5,0.5", '1234.5, "0.5"'),
        "#" + CLEAN,
        "Events from run 7\n# " + CLEAN.replace(",", " "),
        "Events from run 7\n" + CLEAN.replace(",", " | "),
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


@pytest.mark.parametrize(
    "text", [BODY, BODY.replace(",", " "), "Title\n" + BODY, "Title,,\n" + BODY, "0,1,2\n" + BODY]
)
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
        ("x;y\n" + "1;5\n" * 400 + "1,234;6\n", "line 402, column 'x'"),
        ("x,y\n5 GeV,1\n7 GeV,2\n", "line 2, column 'x'"),
        ("x,y\n5.5GeV,1\n7.5GeV,2\n", "line 2, column 'x'"),
        ("kind,x\nK,1.5\n#K,2.5\npi,3.5\n", "both '#K' and 'K'"),
        ("kind,x,y\nK,1.5,1\n#mu,oops,2\npi,3.5,3\n", "line 3, column 'x'"),
        ("kind,x,y\nK,1.5,1\n#mu,2.5\npi,3.5,3\n", "line 3 has 2 cells"),
        (CLEAN.replace("1234.5", "#DIV/0!"), "line 3, column 'pt'"),
        (CLEAN.replace("1234.5", "#####"), "line 3, column 'pt'"),
        (CLEAN.replace("1234.5", "#N/A"), "column 'pt' has 1 NaN"),
        ('x,kind\n1.5,"K\n2.5,pi\n3.5,p"\n4.5,p\n', "line 2 .* an open quote"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubtful_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(fs.InputError, match=message):
        read(text)


def test_lines_are_counted_across_chunks(read, rng, monkeypatch):
    monkeypatch.setattr(text_reader, "_CHUNK_BYTES", 2000)
    values = rng.normal(size=(2000, 2))
    lines = [f"{x!r},{y!r}" for x, y in values.tolist()]
    lines[900:900] = ["# a comment, late", ","]
    assert np.array_equal(read("\n".join(lines)).values, values)
    with pytest.raises(fs.InputError, match="line 2003, column '1'"):
        read("\n".join([*lines, "1,x"]))


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(
    "labels",
    [
        ["#mu", "e", "#mu", "#pi^{+}", "e"],
        ["#mu", "#pi", "#mu"],
        ["4mu", "4e", "2e2mu"],
        ["2016B", "2016C", "2017F"],
        ["7TeV", "8TeV", "13TeV"],
        ["2016-05-01", "2016-05-02", "2016-06-11"],
        ["01/05/2016", "12:30:05", "0-10%"],
        ["31.01.2024", "1.2.3", "1.0-2.0"],
        ["31 Jan 2024", "2 jets", "run # 7"],
    ],
    ids=lambda labels: labels[1],
)
def test_labels_are_text(tmp_path, labels, has_header, place, separator):
    rows = [["x", "y", "kind"]] * has_header
    for n, label in enumerate(labels):
        is_quoted = "# " in label or separator in label
        rows.append([f"{n}.5", "7", f'"{label}"' if is_quoted else label])
    lines = [separator.join(row if place else [row[2], *row[:2]]) for row in rows]
    (tmp_path / "a.txt").write_text("\n".join(lines))
    columns = [values.tolist() for values in read_columns(tmp_path / "a.txt").table.values()]
    assert columns.pop(place) == labels
    assert columns == [[n + 0.5 for n in range(len(labels))], [7] * len(labels)]


@pytest.mark.parametrize("header", [HEADER + "\n", ""])
@pytest.mark.parametrize(
    "row",
    ["1.5", "1.5,2", "1.5,2,3,4", "oops,bad,3", "1.5,x,y", "1.5,,", "1.5;2;3,x", "NA,NA,oops"],
)
def test_a_bad_first_row_is_never_dropped(read, header, row):
    with pytest.raises(fs.InputError, match=r"line [12]|has 1 NaN"):
        read(f"{header}{row}\n{BODY}{BODY}")


@pytest.mark.parametrize("row", ["ERROR", "x,x,x", "?,?,?", "***,***,***", "1.5GeV,2GeV,2GeV"])
def test_below_the_header_only_units_are_skipped(read, row):
    with pytest.raises(fs.InputError, match="line 2"):
        read(f"{HEADER}\n{row}\n{BODY}{BODY}")


@pytest.mark.parametrize("text", ["kind,x\nK,\npi,1.5\np,2.5\n", 'x\n""\n1.5\n2.5\n'])
def test_a_row_with_no_numbers_is_counted(read, text):
    assert read(text, drop_nonfinite=True).dropped == 1


def test_a_number_in_a_title_is_no_event(read):
    assert read("Run 7\nkind;x\n#mu;1.5\n#pi;2.5\n").values.tolist() == [[1.5], [2.5]]


def test_a_cell_may_span_lines(read):
    text = 'x,note,y\n1.5,"two\nlines",2\n2.5,e\u0301,3\n3.5,\xe9,4\n'
    assert read(text).text["note"].tolist() == ["two\nlines", "\xe9", "\xe9"]
    with pytest.raises(fs.InputError, match="line 6, column 'y'"):
        read(text + "4.5,a,oops\n")


def test_integers_and_flags_keep_their_type(tmp_path):
    (tmp_path / "a.csv").write_text("n,flag,x\n-1,True,1.0\n2,False,2.0\n")
    table = read_columns(tmp_path / "a.csv").table
    assert [values.dtype for values in table.values()] == [np.int64, bool, float]
