"""Time and memory of reading a table of n and 10n rows, and of refusing one that unpacks too far.

python benchmarks/tables.py
"""

import gzip
import statistics
import tempfile
import timeit
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from peers_setup import header, peak_memory, reset_peak_memory, row, timed

from effsharp.errors import InputError
from effsharp.experiments.data.csv import Settings
from effsharp.experiments.specs.axes import variants
from effsharp.experiments.specs.components import Data

ROWS, COLUMNS = (20_000, 200_000), 20
WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "csv": pd.DataFrame.to_csv,
    "csv.gz": pd.DataFrame.to_csv,
    "parquet": pd.DataFrame.to_parquet,
    "xlsx": lambda frame, path: frame.to_excel(path),
}


def read(path: Path) -> None:
    variants(Data, {"path": str(path), "target": "c0"}, "data")


def table(rows: int) -> pd.DataFrame:
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, COLUMNS))).add_prefix("c")


def growth(folder: Path) -> None:
    header("Format", "Rows", "File MB", "CPU s", "Added peak MB")
    for suffix, write in WRITERS.items():
        # The first size only loads the modules.
        for rows in (10, *ROWS[: 1 if suffix == "xlsx" else None]):
            write(table(rows), path := folder / f"{rows}.{suffix}")
            before = reset_peak_memory()
            seconds, _ = timed(partial(read, path))
            if rows in ROWS:
                row(suffix, rows, path.stat().st_size / 1e6, seconds, peak_memory() - before)


def beside_pandas(folder: Path) -> None:
    path, part = folder / f"{ROWS[-1]}.parquet", Settings(path="t.parquet", target=("c0",))
    readers = partial(part.read, path), partial(pd.read_parquet, path)
    rounds = [[timeit.timeit(reader, number=1) for reader in readers] for _ in range(21)]
    header("Parquet, median s", "pandas")
    row(*map(statistics.median, zip(*rounds, strict=True)))


def write_oversized(folder: Path) -> None:
    megabyte, count = b"1,2\n" * 250_000, 2 * Settings.max_bytes // 10**6
    with gzip.open(folder / "large.csv.gz", "wb") as stream:
        stream.writelines([b"c0,c1\n", *[megabyte] * count])
    with zipfile.ZipFile(folder / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", megabyte * count)
    zeros = np.zeros((Settings.max_bytes // 20, 2), np.int8)
    pd.DataFrame(zeros).add_prefix("c").to_parquet(folder / "large.parquet")


def refusal(path: Path) -> str:
    try:
        read(path)
    except InputError as error:
        return str(error).replace(str(path), "It")
    raise AssertionError(f"{path} was read")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        growth(folder := Path(name))
        beside_pandas(folder)
        write_oversized(folder)
        header("File", "File MB", "CPU s", "Message")
        for path in sorted(folder.glob("large.*")):
            row(path.name, path.stat().st_size / 1e6, *timed(partial(refusal, path)))


if __name__ == "__main__":
    main()
