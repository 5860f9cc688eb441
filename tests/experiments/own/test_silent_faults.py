"""What once gave a study wrong or stale numbers without a word."""

import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from effsharp.errors import InputError
from effsharp.experiments.data import csv
from effsharp.experiments.loop.checkpoint import Checkpoint
from effsharp.experiments.loop.execution import execute, execute_to_file
from effsharp.experiments.loop.training import prepare, train
from effsharp.experiments.own import functions
from effsharp.experiments.own.arrays import Arrays
from effsharp.experiments.own.repeated_rows import Groups
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.locator import Locator
from effsharp.pipeline.planning.plan import Plan
from effsharp.pipeline.reporting.results import Results
from scripts.studies.figures import study as figure


def read(text, target, **changes):
    Path("d.csv").write_text(text)
    return csv.Settings(path="d.csv", target=target, **changes).read(Path("d.csv"))


def plan(path="d.csv", **changes):
    study = {"data": {"path": path, "target": "y"}, "loss": "mse", "seeds": [0], "probes": []}
    study |= {"model": {"name": "mlp", "depth": 1, "activation": "tanh"}, "steps": 6}
    return Plan({"experiments": {"s": study | {"methods": {"gd": {"lr": 0.1}}} | changes}})


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 25), min_size=5, max_size=60), st.floats(0.1, 0.6))
def test_identical_rows_stay_together_and_every_seed_holds_out_as_many(values, fraction):
    x = np.array(values, float)[:, None]
    groups = Groups(Arrays(x, np.zeros(len(x), int), ""), fraction)
    assert abs(groups.held_out - fraction * len(x)) <= (np.bincount(values).max() + 1) / 2
    for seed in range(3):
        kept, held = groups.split(np.random.default_rng(seed).permutation(len(x)))
        assert sorted([*kept, *held]) == list(range(len(x)))
        assert len(held) == groups.held_out
        assert {*x[kept, 0]}.isdisjoint(x[held, 0])


def test_a_table_without_repeats_keeps_its_split_and_its_name():
    Path("d.csv").write_text("a,y\n" + "".join(f"{i / 7},{i}\n" for i in range(10)))
    part = csv.Settings(path="d.csv", target="y", test_fraction=0.3, standardize=False).pinned()
    assert "repeats" not in part.identity()
    torch.manual_seed(0)
    held = part.load().test[1].flatten()
    torch.manual_seed(0)
    assert held.tolist() == torch.randperm(10)[7:].tolist()


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("0.5,0.25,1\n0.1,0.7,0\n0.3,0.2,1\n", "1"),
        ("0.5,0.25,1\n0.1,0.7,0\n0.3,0.2,1\n", "y"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,versicolor\n", "setosa"),
        ("5.1,3.5,setosa\n4.9,3.0,virginica\n7.0,3.2,versicolor\n", "species"),
        ("red,big,yes\nred,small,no\nblue,big,yes\n", "yes"),
    ],
)
def test_a_file_without_a_header_is_refused_for_that(text, target):
    with pytest.raises(InputError, match="has no header: row 1"):
        read(text, target, classes=True)


@pytest.mark.parametrize(
    ("header", "target"),
    [("0,1,2", "2"), ("0,2,3", "3"), ("400,450,550", "550"), ("400.5,401,kind", "kind")],
)
def test_numbers_may_name_columns(header, target):
    assert len(read(f"{header}\n0.1,0.7,0\n0.3,0.2,1\n", target).x) == 2


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
@pytest.mark.parametrize("above", ["", "made by a script\n"])
@pytest.mark.parametrize("target", ["a", "y"])
def test_what_savetxt_writes_is_read(delimiter, above, target):
    values = np.random.default_rng(0).normal(size=(5, 3))
    np.savetxt("d.csv", values, delimiter=delimiter, header=above + delimiter.join("aby"))
    found = read(Path("d.csv").read_text(), target)
    assert found.y.ravel() == pytest.approx(values[:, "aby".index(target)], rel=1e-15)


def test_the_limit_on_values_holds_before_any_indicator_is_made(monkeypatch):
    monkeypatch.setattr(csv, "MAX_VALUES", 5_000_000)
    text = "a,b,c,y\n" + "".join(f"l{i % 1000},l{i % 1000},l{i % 1000},0.5\n" for i in range(2000))
    read("a,y\n0.5,1\n0.7,2\n", "y")  # which imports all that it needs
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=r"column 'c'.*limit"):
            read(text, "y", categorical=["a", "b", "c"])
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("folder", "spelling"),
    [
        ("code/lib", "str(Path(__file__).parent / 'lib')"),
        ("code/a/b", "os.path.join(os.path.dirname(__file__), 'a', 'b')"),
        ("shared", "f'{Path(__file__).parents[1]}/shared'"),
        ("other/place", "'other/place'"),
    ],
)
def test_a_helper_on_an_added_path_enters_the_checksum(folder, spelling):
    for name in ("code", folder):
        Path(name).mkdir(parents=True, exist_ok=True)
    Path("code/m.py").write_text(f"sys.path.append({spelling})\nimport blocks\ndef net(): ...\n")
    Path(folder, "blocks.py").write_text("import deeper")
    sums = set()
    for content in ("a = 1", "a = 2"):
        Path(folder, "deeper.py").write_text(content)
        sums.add(functions.code_checksum("code/m.py:net"))
    assert len(sums) == 2


def test_a_helper_that_cannot_be_followed_must_be_listed(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("hidden_blocks.py").write_text("")
    Path("m.py").write_text("__import__('hidden_' + 'blocks')\ndef net(): ...\n")
    with pytest.raises(InputError, match=r"loads .*hidden_blocks.py.*depends_on"):
        functions.load("m.py:net", [])
    assert callable(functions.load("m.py:net", ["hidden_blocks.py"]))
    del sys.modules["hidden_blocks"]


def test_a_resumed_run_goes_on_with_every_random_stream():
    Path("d.csv").write_text("a,y\n" + "".join(f"{i / 7},{i % 3}.5\n" for i in range(8)))
    Path("m.py").write_text(
        "import random, numpy as np, torch\n"
        "class Net(torch.nn.Linear):\n"
        "    def __init__(self, inputs, outputs):\n"
        "        super().__init__(inputs, outputs)\n"
        "        self.own = np.random.default_rng(1), random.Random(1), torch.Generator()\n"
        "    def forward(self, x):\n"
        "        a, b, c = self.own\n"
        "        noise = np.random.randn() + random.gauss(0, 1) + a.normal() + b.random()\n"
        "        return super().forward(x + noise + torch.rand((), generator=c))\n"
    )
    spec = plan(model="m.py:Net", batch_size=4).runs(["s"])[0].spec
    checkpoint = Checkpoint(Path("c.pt"), "same")
    train(whole := prepare(spec), lambda run: run.step == 2 and checkpoint.save(run))
    resumed = execute(spec, checkpoint).records["training"]["loss"]
    assert resumed == [row["loss"] for row in whole.records["training"]]


def test_outputs_name_the_file_that_the_config_names_and_are_stale_until_they_do():
    Path("old.csv").write_text("a,y\n0.1,0.5\n0.7,0.2\n")
    before = plan("old.csv")
    execute_to_file((run := before.runs(["s"])[0]).spec.to_dict(), run.path)
    Path("old.csv").rename("a$b.csv")
    after = plan("a$b.csv")
    title = figure.build(Results({"s": [after.runs(["s"])[0].entry()]})).record().title
    assert "Data: a$b.csv: 2 rows" in title
    builds = [Build(each, Locator(each, None, None)) for each in (before, after)]
    for kind in ("figures", "tables"):
        assert len({build.labels(build.catalogue.of_kind(kind)["s"]) for build in builds}) == 2


def test_valid_utf8_is_not_taken_for_another_encoding():
    Path("d.csv").write_bytes("length,mass,y\n1.4,1200.5,0.5\n−4.7,980,0.25\n".encode())
    assert csv.Settings(path="d.csv", target="y").read(Path("d.csv")).x[1, 0] == -4.7
