"""Results draw and print themselves."""

import io

import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.figure import Figure
from support.oracle import Oracle
from support.problems import classifier

import effsharp
from effsharp.plotting.display import with_error

RESULTS = {
    "eigenvalues": lambda problem: effsharp.Curvature(*problem).largest(3),
    "density": lambda problem: effsharp.Curvature(*problem).density(2, 10),
    "shares": lambda problem: effsharp.sharpness(*problem).shares,
    "plane": lambda problem: effsharp.landscape(*problem, points=4),
    "line": lambda problem: effsharp.landscape(*problem, torch.ones(31), points=3),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_draws_on_given_axes_and_in_a_notebook_and_leaves_no_figure_open(name):
    result, open_before = RESULTS[name](classifier()), pyplot.get_fignums()
    own, other = (figure := Figure()).subplots(2)
    assert result.plot(own) is figure
    assert own.has_data()
    assert own.get_xlabel()
    assert not other.has_data()
    shown = result._repr_mimebundle_()
    assert shown["image/png"].startswith(b"\x89PNG")
    assert shown["text/plain"] == str(result)
    assert len(str(result)) < 300
    assert pyplot.get_fignums() == open_before


def test_what_is_drawn_is_the_dense_spectrum():
    problem, (left, right) = classifier(), Figure().subplots(2)
    values, vectors = np.linalg.eigh(Oracle(*problem).hessian)
    (found := effsharp.Curvature(*problem).largest(3, tol=1e-8)).plot(left)
    assert left.lines[0].get_ydata().astype(float) == pytest.approx(values[::-1][:3])
    found[0].shares.plot(right)
    parts = np.split(vectors[:, -1] ** 2, [16])
    assert [bar.get_width() for bar in right.patches] == pytest.approx([p.sum() for p in parts])


def test_many_layers_share_one_bar_and_names_stay_text():
    shares = effsharp.LayerShares({rf"$\frac${index}": (index + 1) / 210 for index in range(20)})
    shares.plot(axes := Figure().subplots()).savefig(io.BytesIO())
    assert sum(bar.get_width() for bar in axes.patches) == pytest.approx(1)
    assert axes.get_yticklabels()[-1].get_text() == "the other 8"


def test_dicts_that_print_as_tables_still_load_with_torch():
    model, *rest = problem = classifier()
    row = effsharp.stability(*problem, torch.optim.SGD(model.parameters(), 0.1))
    torch.save([row, effsharp.sharpness(model, *rest).shares], stored := io.BytesIO())
    loaded = torch.load(io.BytesIO(stored.getvalue()))
    assert (loaded[0]["state"], [*loaded[1]]) == ("healthy", ["0", "2"])
    assert "nan" not in str(row)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(455.1412, 0.031, "455.141 ± 0.031"), (12345.6, 260, "12350 ± 260"), (0.0, 0.0, "0 ± 0")],
)
def test_a_value_has_the_digits_that_its_error_leaves(value, error, text):
    assert with_error(value, error) == text
