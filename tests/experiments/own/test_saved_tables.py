"""Tables as pandas, R and Excel save them."""

import gzip
import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch

from effsharp.errors import InputError
from effsharp.experiments.data.csv import Settings
from effsharp.experiments.specs.axes import variants
from effsharp.experiments.specs.components import Data

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "length": RANDOM.normal(size=12).round(6),
        "mass": RANDOM.integers(100, 9000, 12),
        "wild": RANDOM.random(12) < 0.5,
        "kind": ["iris é"] * 5 + ["sea pink"] * 7,
    }
)


def part(path, **settings):
    return variants(Data, {"path": path, "target": "kind"} | settings, "data", classes=True)[0]


def as_r_writes(delimiter, corner, names=range(1, 13), mark=".", quote='"'):
    """R quotes texts and row names, and `write.table` has no cell above the names."""

    def write(path):
        lines = [[*corner, *(f"{quote}{name}{quote}" for name in TABLE)]]
        for name, (length, mass, wild, kind) in zip(names, TABLE.to_numpy(), strict=True):
            numbers = str(length).replace(".", mark), str(mass), str(wild).upper()
            lines.append([f"{quote}{name}{quote}", *numbers, f"{quote}{kind}{quote}"])
        Path(path).write_text("".join(delimiter.join(line) + "\n" for line in lines), "utf-8")

    return write


def saved_twice(path):
    TABLE.to_csv(path)
    pd.read_csv(path).to_csv(path)


def with_a_title(path):
    with pd.ExcelWriter(path) as writer:
        TABLE.to_excel(writer, sheet_name="Data", index=False, startrow=3, startcol=1)
        writer.sheets["Data"]["A1"] = "Flowers,\nspring"
        writer.book.create_sheet("Empty")


def stating_one_cell(write):
    """As some programs save a workbook."""

    def rewrite(path):
        write("whole.xlsx")
        with zipfile.ZipFile("whole.xlsx") as whole, zipfile.ZipFile(path, "w") as archive:
            for name in whole.namelist():
                stated = re.sub(rb'(<dimension ref=")[^"]*', rb"\1A1", whole.read(name))
                archive.writestr(name, stated)

    return rewrite


SHUFFLED = TABLE.set_axis(RANDOM.permutation(30)[:12])
# The file, how to write it, and the columns of its index.
SAVED = {
    "to_csv": ("t.csv", TABLE.to_csv, 1),
    "to_csv twice": ("t.csv", saved_twice, 2),
    "Unnamed: 0": ("t.csv", TABLE.rename_axis("Unnamed: 0").to_csv, 1),
    "write.csv": ("t.csv", as_r_writes(",", ['""']), 1),
    "write.csv2": ("t.csv", as_r_writes(";", ['""'], mark=","), 1),
    "write.table": ("t.txt", as_r_writes(" ", []), 1),
    "write.table with names": ("t.txt", as_r_writes(" ", [], [f"a {n}" for n in range(12)]), 1),
    "write.table with commas": ("t.csv", as_r_writes(",", []), 1),
    "write.table without quotes": ("t.tsv", as_r_writes("\t", [], quote=""), 1),
    "True and False": ("t.csv", lambda path: TABLE.to_csv(path, index=False), 0),
    "gzip": ("t.csv.gz", TABLE.to_csv, 1),
    "xlsx": ("t.xlsx", TABLE.to_excel, 1),
    "xlsx with a title": ("t.xlsx", with_a_title, 0),
    "xlsx without its size": ("t.xlsx", stating_one_cell(with_a_title), 0),
    "parquet with line breaks": ("t.parquet", TABLE.replace("sea pink", "x,,,\n,,,").to_parquet, 0),
    "parquet": ("t.parquet", TABLE.to_parquet, 0),
    "parquet with an index": ("t.PARQUET", SHUFFLED.astype({"kind": "category"}).to_parquet, 1),
}


@pytest.mark.parametrize(("path", "write", "indices"), SAVED.values(), ids=SAVED)
def test_a_saved_table_gives_the_clean_files_tensors(path, write, indices):
    TABLE.astype({"wild": int}).to_csv("clean.csv", index=False)
    write(path)
    clean, dataset = part("clean.csv").load(), (data := part(path)).load()
    assert clean.train[0].shape == (12, 3)
    assert all(map(torch.equal, clean.train, dataset.train))
    assert dataset.source.count("is left out") == len(data.remarks()) == indices


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *((name, SHUFFLED.index) for name in ("X", "id", "index", "Sample ID", "PassengerId")),
        ("id", [*range(11), 3]),
        ("visit", range(5, 17)),
        ("visit", RANDOM.permutation(12)),
    ],
)
def test_a_column_that_numbers_the_rows_is_asked_about(name, values):
    TABLE.assign(**{name: values}).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match=f'only numbers the rows.*`use: "{name}"`'):
        part("t.csv")
    answers = {"ignore": 3, "use": 4, "features": 1}
    assert {k: part("t.csv", **{k: name}).load().train[0].shape[1] for k in answers} == answers


@pytest.mark.parametrize(
    ("name", "values"), [("acid", SHUFFLED.index), ("id", [1, 2] * 6), ("X", TABLE["length"])]
)
def test_other_columns_are_inputs(name, values):
    TABLE.assign(**{name: values}).to_csv("t.csv", index=False)
    assert part("t.csv").load().train[0].shape[1] == 4


def test_use_does_not_add_to_features():
    TABLE.assign(id=range(12)).to_csv("t.csv", index=False)
    with pytest.raises(InputError, match="`features` lists the inputs without it"):
        part("t.csv", features="mass", use="id")


def test_an_index_can_be_kept_and_the_hash_tells():
    TABLE.rename_axis("Unnamed: 0").to_csv("t.csv")
    kept = part("t.csv", use="Unnamed: 0")
    assert kept.load().train[0].shape[1] == 4
    assert kept.identity() != part("t.csv").identity()


def test_parquet_keeps_each_value_exactly():
    length = TABLE["length"].astype("float32")
    TABLE.assign(length=length).to_parquet("t.parquet")
    assert part("t.parquet").read(Path("t.parquet")).x[:, 0].tolist() == length.tolist()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.0, None] * 6, "row 3, column 'a': the value is missing"),
        (pd.array([1, None] * 6), "row 3, column 'a': the value is missing"),
        (["2", None] * 6, "row 3, column 'a': the value is missing"),
        ([1.0, np.inf] * 6, "row 3, column 'a': 'inf' is not a finite number"),
        (pd.date_range("2024", periods=12), "row 2, column 'a': '2024-01-01.* is not a finite"),
        ([[1, 2]] * 12, "column 'a': its cells are lists"),
    ],
)
def test_a_typed_column_that_is_no_input_is_named(values, message):
    TABLE.assign(a=values).to_parquet("t.parquet")
    with pytest.raises(InputError, match=message):
        part("t.parquet")


def test_a_workbook_with_several_sheets_needs_a_name_and_its_rows_keep_their_numbers():
    with pd.ExcelWriter("t.xlsx") as writer:
        TABLE.to_excel(writer, sheet_name="2024")
        TABLE.assign(mass=TABLE["mass"].mask(TABLE.index == 2)).to_excel(
            writer, sheet_name="raw", startrow=4
        )
    assert part("t.xlsx", sheet=2024).training_size() == 12
    for settings, message in [
        ({}, "has the sheets '2024', 'raw'"),
        ({"sheet": "rw"}, "Did you mean 'raw'"),
        ({"sheet": "raw"}, "row 8, column 'mass': the value is missing"),
        ({"sheet": "raw", "decimal": ","}, "for text files"),
    ]:
        with pytest.raises(InputError, match=message):
            part("t.xlsx", **settings)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,kind\n7,5,x\n2,5,y\n4,1,y\n", "the header has only 2 columns"),
        ("a,kind\n1,5,x\n2,5,y\n3,1,y\n", "the header has only 2 columns"),
        ('"a","kind"\n"7","5","x"\n"2","5","y"\n', "the header has only 2 columns"),
        ('a;kind\n"ann";5;x\n"bob";6;y\n', "the header has only 2 columns"),
        ("id;kind\n1;5;x\n2;5;y\n3;1;y\n", "the header has only 2 columns"),
        ("a,kind\n2.5,x\nTrue,y\n", "row 3, column 'a': True stands in a column of numbers"),
    ],
)
def test_what_may_be_a_slip_is_refused(content, message):
    Path("t.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        part("t.csv")


@pytest.mark.parametrize("path", ["t.csv.gz", "t.xlsx", "t.parquet"])
@pytest.mark.parametrize(
    "content",
    [b"a,kind\n1,x\n", gzip.compress(b"a,kind\n1,x\n")[:-9], b""],
    ids=["plain", "cut", "empty"],  # gzip's bytes hold the time, and workers must agree on ids
)
def test_a_file_that_is_not_what_its_name_says_is_refused(path, content):
    Path(path).write_bytes(content)
    with pytest.raises(InputError, match=path):
        part(path)


def with_a_far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "kind", 1
    book.save(path)


def with_a_large_member(path):
    TABLE.to_excel(path)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("more.xml", b" " * 2_000_000)


@pytest.mark.parametrize(
    ("path", "write"),
    [
        ("t.csv.gz", lambda path: Path(path).write_bytes(gzip.compress(b"1,x\n" * 10**6))),
        ("t.xlsx", with_a_far_cell),
        ("t.xlsx", stating_one_cell(with_a_far_cell)),
        ("t.xlsx", with_a_large_member),
        ("t.parquet", pd.DataFrame({"a": np.zeros(10**6), "kind": 1}).to_parquet),
    ],
)
def test_a_small_file_that_unpacks_beyond_the_limit_is_refused(path, write, monkeypatch):
    monkeypatch.setattr(Settings, "max_bytes", 1_000_000)
    write(path)
    assert Path(path).stat().st_size < 100_000
    with pytest.raises(InputError, match="unpacks to more than the limit of 1 MB"):
        part(path)
