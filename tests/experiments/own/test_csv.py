import csv
import io
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from effsharp.errors import InputError
from effsharp.experiments.data.csv import Settings

CLEAN = "petal length,mass,species\n1.4,1200.5,iris é\n-4.7,980,daisy\n0.125,15300,iris é\n"
X, Y = [[1.4, 1200.5], [-4.7, 980], [0.125, 15300]], [1, 0, 1]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def part(content, **changes):
    Path("a b é.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Settings(**{"path": "a b é.csv", "target": "species", "classes": True} | changes)


def read(content, **changes):
    return part(content, **changes).read(Path("a b é.csv"))


MESSY = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.strip(),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "title": "Flowers\n\n" + CLEAN,
    "padded title": "species;;\n;;\n" + SEMICOLONS,
    "title that names the target": "Flowers, species\n" + SEMICOLONS,
    "title as wide as the table": "Flowers, species, 2024\n" + CLEAN,
    "title in words as wide as the table": "Flowers, species, spring\n" + CLEAN,
    "comments": "# made by a b c d\n" * 30 + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "blank rows": CLEAN.replace("\n", "\n\n , ,\n"),
    "case and spaces": CLEAN.replace("species", " SPE CIES ").replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",,\n"),
    "an empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "grouped digits": SEMICOLONS.replace("15300", "15.300").replace("1200", "1 200"),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "minus sign and exponent": CLEAN.replace("-4.7", "−47E-1"),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 1),
    "all at once": "\ufeffFleurs;;\r\n\r\n"
    + SEMICOLONS.replace("spe", " Spe").replace("\n", "\r\n;;\r\n"),
}


@pytest.mark.parametrize("content", MESSY.values(), ids=MESSY)
def test_a_messy_file_gives_the_clean_files_examples(content):
    arrays = read(content)
    assert (arrays.x.tolist(), arrays.y.tolist()) == (X, Y)
    assert "3 rows" in arrays.source
    assert "2 classes (daisy, iris é)" in arrays.source


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("980", ""), "row 3, column 'mass': the value is missing"),
        (CLEAN.replace("980", "NaN"), "row 3, column 'mass': the value is missing"),
        (CLEAN.replace("980", "1e999"), "row 3, column 'mass': '1e999' is not a finite"),
        (CLEAN.replace("980", "9" * 400), "row 3, column 'mass': '9+' is not a finite"),
        (CLEAN.replace("980", "9_80"), "row 3, column 'mass': '9_80' is not a finite"),
        ("Title\n\n" + CLEAN.replace("980", "heavy"), "row 5, column 'mass': 'heavy' is not"),
        (CLEAN.replace("daisy", ""), "row 3, column 'species': the label is missing"),
        (CLEAN.replace(",daisy", ""), "row 3, column 'species': .* only 2 of 3 cells"),
        (CLEAN.replace("daisy", "#VALUE!"), "row 3, column 'species': the label is missing"),
        (CLEAN.replace("980,daisy", "980,5,"), "row 3, column 4: the header has only 3"),
        ('a,b,species\n1,"5,x\n2,6",y\n3,7,x\n', "row 2: a quote is not closed"),
        (CLEAN.replace("daisy", "Iris é"), "row 2, column 'species': .* only in letter case"),
        (CLEAN.replace("daisy", "iris é"), "column 'species': .* distinct labels, and has 1"),
        (CLEAN.replace("980", "980,5"), "row 3, column 4: the header has only 3 columns"),
        (CLEAN.replace("species", "specie"), "row 1: unknown column 'species'. Did you mean"),
        ("Title\n" + SEMICOLONS.replace("species", "kind"), "row 2: unknown .*kind, mass, petal"),
        (CLEAN.replace("mass", "species"), "row 1: columns 2 and 3 are both called"),
        (CLEAN.replace("mass", ""), "row 1, column 2: this column has no name"),
        (SEMICOLONS.replace("1200,5", "1200.5"), "row 2, column 'mass': .* decimal mark '.'"),
        ("a;species\n1.200;x\n7;y\n", "row 2, column 'a': 1.200 may be 1.2 or 1200"),
        ("a;species\n1,200;x\n7;y\n", "row 2, column 'a': 1,200 may be 1200 or 1.2"),
        ("2,3,daisy\n" + CLEAN, "row 1: data stands above the header"),
        (CLEAN.replace("daisy", '"daisy'), "a quote is not closed"),
        ('a,species\n1,x\n2,"y\n3,x\n4,y\n', "a quote is not closed"),
        (CLEAN + CLEAN, "row 5: the header is repeated"),
        ("a,species\n1,0.5\n2,1.5\n", "row 2, column 'species': 0.5 is no class label"),
        ("a,species\n", "has no rows below its header"),
        ("", "has no header"),
        (b"PK\x03\x04\x00\x00", "is not text"),
    ],
)
def test_what_cannot_be_read_is_named_by_file_row_and_column(content, message):
    with pytest.raises(InputError, match=f"a b é.csv.*{message}"):
        read(content)


def test_the_decimal_mark_can_be_named():
    content = "a;species\n1.200;x\n7;y\n"
    assert [read(content, decimal=mark).x[0, 0] for mark in ".,"] == [1.2, 1200]


def test_columns_can_be_chosen_left_out_or_made_indicators():
    content = ",a,Colour,b,y,z\n0,1,red,2,5,6\n1,3,blue,4,7,8\n"
    numeric = {"target": ["z", "y"], "classes": False}
    arrays = read(content, ignore="", categorical="colour", **numeric)
    assert (arrays.x.tolist(), arrays.y.tolist()) == (
        [[1, 2, 0, 1], [3, 4, 1, 0]],
        [[6, 5], [8, 7]],
    )
    assert read(content, features=["B", "a"], **numeric).x.tolist() == [[2, 1], [4, 3]]
    with pytest.raises(InputError, match="column 'y': an input cannot also be the target"):
        read(content, features=["y"], **numeric)


@pytest.mark.parametrize(("cell", "kind"), [("{}", {}), ("c{}", {"categorical": "a"})])
def test_a_label_may_be_the_targets_name(cell, kind):
    rows = [f"{cell.format(n)},{label}" for n, label in enumerate(["species", "other", "species"])]
    assert read("\n".join(["a,species", *rows]), **kind).y.tolist() == [1, 0, 1]


def test_a_quoted_cell_may_span_lines():
    content = 'a,note,species\n1,"two\nlines",x\n2,,y\n'
    assert read(content, ignore="note").x.tolist() == [[1], [2]]


def test_a_column_of_free_text_does_not_decide_the_delimiter():
    rows = [f"{n};{'a few words ' * 130};{'xy'[n % 2]}" for n in (1, 4)]
    assert read("\n".join(["a;note;species", *rows]), ignore="note").x.tolist() == [[1], [4]]


def test_numeric_labels_count_by_value():
    assert read("a,species\n1,10\n2,9.0\n3,9\n4,-1\n").y.tolist() == [2, 1, 1, 0]


def test_the_test_set_takes_no_part_in_standardising():
    rows = "".join(f"{i**2},0.1,{-i}\n" for i in range(20))
    data = part(f"a,b,species\n{rows}", classes=False, test_fraction=0.25).pinned()
    torch.manual_seed(0)
    raw = data.model_copy(update={"standardize": False}).load()
    torch.manual_seed(0)
    scaled = data.load()
    assert data.training_size() == len(raw.train[0]) == 15
    assert sorted(torch.cat([raw.train[1], raw.test[1]]).flatten().tolist()) == list(range(-19, 1))
    for index in (0, 1):
        known, held = (split[index][:, 0].numpy() for split in (raw.train, raw.test))
        assert np.allclose(scaled.test[index][:, 0], (held - known.mean()) / known.std())
    assert scaled.train[0][:, 1].abs().max() < 1e-15


def test_a_file_beyond_the_limit_is_refused_unread():
    data = part("")
    with Path(data.path).open("wb") as stream:
        stream.truncate(500_000_001)
    with pytest.raises(InputError, match="the limit for csv files is 500 MB"):
        data.pinned()


def test_a_file_that_changes_after_planning_is_not_run_under_the_old_name():
    planned = part(CLEAN).pinned()
    part(CLEAN.replace("980", "981"))
    with pytest.raises(InputError, match="has changed since this run was planned"):
        planned.load()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 3), max_size=6),
    st.sampled_from(",;\t|"),
    st.sampled_from(".,"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_numbers_read_back_exactly(rows, delimiter, mark, quoting):
    rows = [*rows, (0.5, 1.0, 2.0)]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting)
    writer.writerow(["a", "b", "species"])
    writer.writerows([repr(value).replace(".", mark) for value in row] for row in rows)
    arrays = read(text.getvalue(), classes=False)
    assert np.hstack([arrays.x, arrays.y]).tolist() == list(map(list, rows))


@pytest.mark.parametrize("encoding", ["latin-1", "ISO-8859-15", "mac_roman", "cp850", "UTF-32"])
def test_a_named_encoding_is_the_one_that_is_used(encoding):
    assert "iris é" in read(CLEAN.encode(encoding), encoding=encoding).source


@pytest.mark.parametrize("encoding", ["ascii", "utf-8", "klingon"])
def test_a_named_encoding_that_does_not_fit_is_refused(encoding):
    with pytest.raises(InputError, match=encoding):
        read(CLEAN.encode("cp1252"), encoding=encoding)
