"""A user's models, data, optimizers and probes, from the config to the numbers."""

from pathlib import Path

import pytest
import torch
import yaml
from torch import nn

from effsharp.errors import InputError
from effsharp.experiments.loop.execution import execute, execute_to_file
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.own.functions import code_checksum
from effsharp.experiments.specs.spec import RunSpec
from effsharp.pipeline.planning.plan import Plan

MINE = """
import numpy as np, torch
from torch import nn
torch.manual_seed(123)
np.random.seed(123)

def data(noise=0.0):
    x = np.random.randn(12, 3)
    return x, x.sum(1) + noise * np.random.randn(12)

def labelled():
    x, y = data()
    return (x, y > 0), (x[:4], y[:4] > 0)

def tokens():
    return torch.randint(5, (12, 3)), torch.arange(12) % 2

def net(n_in, n_out, width=4):
    return nn.Sequential(nn.Linear(n_in, width), nn.Tanh(), nn.Linear(width, n_out))

def fixed():
    return net(3, 1)

def by_name(width, outputs, inputs=99):
    return net(inputs, outputs, width)

def flat(inputs):
    return nn.Sequential(net(inputs, 1), nn.Flatten(0))

class Lazy(nn.Sequential):
    def __init__(self, outputs):
        hidden = nn.LazyLinear(4), nn.BatchNorm1d(4), nn.Dropout(0.2)
        super().__init__(*hidden, nn.Linear(4, outputs))

def embedding(outputs):
    return nn.Sequential(nn.Embedding(5, 2), nn.Flatten(), nn.Linear(6, outputs))

def hidden(n_in, hidden_size, n_out=1):
    return net(n_in, n_out, hidden_size)

def rprop(parameters):
    return torch.optim.Rprop(parameters)

def too_wide():
    return net(3, 2)

def too_narrow():
    return net(2, 1)

def rmsprop(parameters, lr, alpha=0.9):
    return torch.optim.RMSprop(parameters, lr, alpha)

def vandal(model, loss_fn, data, scale):
    loss = loss_fn(model(data[0]), data[1]).item()
    for weights in model.parameters():
        weights.data.normal_()
    return {"scaled": scale * loss}
"""
STUDY = {
    "data": "mine.py:data",
    "model": "mine.py:net",
    "loss": "mse",
    "precision": "float64",
    "methods": {"gd": {"lr": 0.1}},
    "steps": 3,
    "seeds": [0],
}


@pytest.fixture(autouse=True)
def mine(in_a_folder_of_its_own):
    Path("mine.py").write_text(MINE)


def specs(**changes):
    return list(Plan({"experiments": {"study": STUDY | changes}}).specs.values())


def records(**changes):
    (spec,) = specs(**changes)
    return execute(RunSpec.from_dict(spec.to_dict())).records


def test_a_study_measures_what_a_dense_computation_gives():
    Path("t.csv").write_text("a;b;c;y\n1,5;2;0;3\n-1;0,5;1;1\n2;-2;3;0,25\n0;1;1;-1\n")
    found = records(data={"path": "t.csv", "target": "y"}, methods={"adam": {"lr": 0.01}})
    table = torch.tensor(
        [[1.5, 2, 0, 3], [-1, 0.5, 1, 1], [2, -2, 3, 0.25], [0, 1, 1, -1]]
    ).double()
    x, y = ((table - table.mean(0)) / table.std(0, correction=0)).split(3, dim=1)
    torch.manual_seed(0)
    layers = [nn.Linear(3, 4), nn.Linear(4, 1)]
    theta = torch.cat([p.detach().flatten() for m in layers for p in m.parameters()]).double()

    def loss(theta):
        w1, b1, w2, b2 = theta.split([12, 4, 4, 1])
        return (torch.tanh(x @ w1.view(4, 3).T + b1) @ w2[:, None] + b2 - y).square().mean()

    hessian = torch.autograd.functional.hessian(loss, theta)
    # Adam's first P is |g| + ε.
    root = (torch.func.grad(loss)(theta).abs() + 1e-8).rsqrt()
    expected = {
        "sharpness": torch.linalg.eigvalsh(hessian)[-1].item(),
        "s_eff": torch.linalg.eigvalsh(root[:, None] * hessian * root)[-1].item(),
        "threshold": 38 / 0.01,
    }
    assert found["training"]["loss"][0] == pytest.approx(loss(theta).item(), rel=1e-12)
    first = {name: found["effective_sharpness"][name][0] for name in expected}
    assert first == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    "model", ["mine.py:fixed", "mine.py:flat", {"name": "mine.py:by_name", "width": 4}]
)
def test_every_way_to_write_one_model_trains_alike(model):
    assert records(model=model)["training"]["loss"] == records()["training"]["loss"]


@pytest.mark.parametrize(
    "changes",
    [
        {"data": "mine.py:labelled", "model": "mine.py:Lazy"},
        {"data": "mine.py:tokens", "model": "mine.py:embedding"},
        {"data": {"name": "mine.py:labelled", "samples": 12}, "batch_size": 5},
        {"data": {"name": "digits", "samples": 20}},
        {"data": "mine.py:labelled", "model": {"name": "mlp", "depth": 2, "activation": "relu"}},
    ],
)
def test_other_kinds_of_model_and_data_are_measured_without_a_trace(changes):
    measured = records(loss="cross_entropy", **changes)
    assert all(measured["effective_sharpness"]["converged"])
    plain = records(loss="cross_entropy", probes=[], **changes)
    assert measured["training"]["loss"] == plain["training"]["loss"]


def test_the_seed_decides_a_run_although_the_file_seeds_the_generators():
    def start(seed, edit):
        # Each job loads the file anew.
        Path("mine.py").write_text(f"{MINE}# {edit}\n")
        run = prepare(specs(seeds=[seed])[0])
        return run.dataset.checksum(), next(run.learner.model.parameters()).sum().item()

    first, again, other = start(0, "a"), start(0, "b"), start(1, "c")
    assert first == again
    assert not set(first) & set(other)


def test_listed_probes_are_added_to_those_that_the_figure_needs():
    def labels(probes):
        return set(specs(probes=probes)[0].probes)

    assert labels({"p": "mine.py:vandal"}) == {
        "p",
        "effective_sharpness",
        "stability",
        "split_loss",
    }
    assert labels(["sharpness"]) == {"sharpness", "split_loss"}
    assert labels([]) == set()


@pytest.mark.parametrize("batch_size", [None, 4])
@pytest.mark.parametrize("samples", [None, 6])
def test_the_same_steps_are_equally_stable_under_a_summed_and_a_mean_loss(batch_size, samples):
    def load(loss, lr):
        found = records(
            data={"name": "mine.py:data", "samples": 12},
            loss=loss,
            batch_size=batch_size,
            methods={"gd": {"lr": lr}},
            probes={"effective_sharpness": {"samples": samples, "tol": 1e-8}},
        )["effective_sharpness"]
        return found["s_eff"][-1] / found["threshold"][-1]

    assert load("half_squares", 0.2 / (batch_size or 12)) == pytest.approx(load("mse", 0.1))


def test_kfac_and_sgn_can_share_a_study():
    methods = {name: {"lr": 0.01, "damping": 1} for name in ("kfac", "sgn")}
    for spec in specs(loss="half_squares", methods=methods):
        losses = execute(spec).records["training"]["loss"]
        assert losses[-1] < losses[0]


def test_arguments_and_names_are_axes_of_the_grid():
    grid = specs(
        data={"name": "mine.py:data", "noise": [0, 1]},
        model=["mine.py:net", "mine.py:flat"],
        methods={
            "own": {"name": "mine.py:rmsprop", "lr": [0.1, 0.2]},
            "two": {"name": ["gd", "adam"], "lr": 1},
        },
    )
    assert len(grid) == 2 * 2 * 4


def test_an_optimizer_of_ones_own_has_its_own_threshold():
    found = records(methods={"own": {"name": "mine.py:rmsprop", "lr": 0.01}})
    assert found["effective_sharpness"]["threshold"][0] == pytest.approx(200)


@pytest.mark.parametrize("method", [{"gd": {"lr": 0.1}}, {"kfac": {"lr": 0.1, "damping": 0.1}}])
def test_a_probe_of_ones_own_cannot_disturb_the_run(method):
    found = records(
        methods=method, probes={"p": {"name": "mine.py:vandal", "every": 1, "scale": 2}}
    )
    losses = records(methods=method, probes={})["training"]["loss"]
    assert found["training"]["loss"] == losses
    assert found["p"]["scaled"] == pytest.approx([2 * loss for loss in losses])


def test_a_run_is_named_by_the_content_of_its_files():
    def name():
        return specs(data={"name": "mine.py:data", "depends_on": ["notes.txt"]})[0].name

    Path("mine.py").write_text(MINE + "from blocks.deep import LAYER\n")
    Path("blocks").mkdir()
    files = ["blocks/deep.py", "blocks/inner.py", "notes.txt"]
    for file, content in zip(files, ["from . import inner", "", ""], strict=True):
        Path(file).write_text(content)
    names = [name()]
    Path("unrelated.py").write_text("")
    assert name() == names[0]
    for file in [*files, "mine.py"]:
        Path(file).write_text(Path(file).read_text() + "\n# edited")
        names.append(name())
    assert len(set(names)) == 5


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ("model: absent.py:net", r"study\.model: There is no file 'absent.py'"),
        ("model: mine.py:nett", "unknown function 'nett'. Did you mean 'net'"),
        ("model: mine.py", "must name a file and a function"),
        ("model: mine.py:data", "gave tuple, not a torch.nn.Module"),
        ("model: {name: mine.py:net, widht: 3}", "Cannot call mine.py:net.*'widht'"),
        ("model: mine.py:too_wide", r"gives the shape \(2, 2\), and the targets need \(2, 1\)"),
        ("model: mine.py:too_narrow", r"cannot take inputs of shape \(3,\)"),
        ("data: mine.py:fixed", r"must return \(x, y\)"),
        ("data: {name: mine.py:data, samples: 5}", "gave 12 examples, and samples is 5"),
        ("data: table.sav", "Your own is FILE.py:FUNCTION, FILE.csv, .xlsx, .parquet or .npz"),
        ("data: t.csv", r"data\.target: this key is required"),
        ("loss: cross_entropy", "must give one class number"),
        ("model: mine.py:hidden", "missing a required argument: 'hidden_size'"),
        ("methods: {own: mine.py:rprop}", r"Rprop is not known.*probes: \[sharpness\]"),
        ("methods: {adamm: {lr: 1}}", "Did you mean 'adam'"),
        ("methods: {sgn: {lr: 1, damping: 1}}", "study: sgn .* needs `loss: half_squares`"),
        ("probes: [accuracy]", "study: probes.accuracy: accuracy needs class labels"),
        ("batch_size: 4", "give its `samples`"),
        ("problems: other", "give either problems, or data, model and loss"),
        ("loss: null", r"study\.loss: this key is required"),
        (
            "{methods: {second_order: {algorithm: sophia, lr: 1}}, probes: [effective_sharpness]}",
            "list the other methods under `only`",
        ),
    ],
)
def test_a_mistake_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        records(**yaml.safe_load(changes))


def test_a_syntax_error_is_found_before_any_job():
    Path("mine.py").write_text("x = 1\ndef net(:\n")
    with pytest.raises(InputError, match=r"mine\.py, line 2"):
        specs()


@pytest.mark.parametrize("ending", ["sys.exit(0)", "sys.exit('usage')", "raise SystemExit"])
def test_a_file_that_exits_is_named_with_its_line(ending):
    Path("script.py").write_text(f"import sys\ndef net(): pass\n{ending}\n")
    (spec,) = specs(model="script.py:net")
    with pytest.raises(InputError, match=r"script\.py, line 3, exits with"):
        execute_to_file(spec.to_dict(), "result.json")


def test_the_checksum_of_files_that_import_each_other_is_permanent():
    # It enters the hashes of users' runs, and depends on the order in which imports are followed.
    files = {
        "top.py": "import b, a\nif a:\n    import c\n\ndef net():\n    from pkg import inner\n"
        "import d\n",
        "a.py": "try:\n    import d\nexcept ImportError:\n    import c\n",
        "b.py": "import a\n",
        "c.py": "C = 1\n",
        "d.py": "D = 1\n",
        "pkg/__init__.py": "",
        "pkg/inner.py": "from . import other\n",
        "pkg/other.py": "import b\n",
    }
    Path("pkg").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    assert code_checksum("top.py:net").startswith("08dcb75f85e418f14c7444dc472705c4")
