import math

import pandas as pd
import pytest
from support.latex import compile_tables

from effsharp.pipeline.reporting.latex import escape, latex_table
from effsharp.pipeline.reporting.tables import Table, text


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (902.4217, "902.4"),
        (12345.6, "12346"),
        (6.628e-6, "6.63e-6"),
        (5e10, "5e10"),
        (0.0, "0"),
        (math.inf, "∞"),
        (math.nan, "–"),
        (True, "yes"),
        (11173962, "11173962"),
    ],
)
def test_cells(value, shown):
    assert text(value) == shown


def test_symbols_become_latex():
    assert escape("λ_max(H)") == r"$\ensuremath{\lambda}_{\mathrm{max}}$(H)"
    assert escape('≤ 5% & "Q"') == r'\ensuremath{\leq} 5\% \& "Q"'


def test_names_stay_text(tmp_path):
    name = r"a|b *c* <i> \input{x} $y$"
    data = pd.DataFrame({"name": [name], "value": [1 / 3]})
    Table("Title", "Note", data, {"Name": data["name"]}).save(str(tmp_path / "table"))
    assert r"| a\|b \*c\* \<i> \\input{x} \$y\$ |" in (tmp_path / "table.md").read_text()
    assert r"{\textbackslash}input\{x\} \$y\$" in (tmp_path / "table.tex").read_text()
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "table.csv"), data, check_exact=True)


def test_any_character_compiles(tmp_path):
    codes = [*range(0x250), *range(0x370, 0x460), *range(0x2010, 0x2050), 0x4E2D, 0x1F600]
    rows = [[f"{chr(code)}a{chr(code) * 2}"] for code in codes]
    tables = [
        latex_table(row[0] + "中", "", ["x"], rows[n : n + 40])
        for n, row in enumerate(rows)
        if n % 40 == 0
    ]
    compile_tables(tables, tmp_path)
