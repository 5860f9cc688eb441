"""The drawing that figures share: what it shows of the seeds, and what it says it leaves out."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from effsharp.pipeline.reporting.figures import draw_seeds, over_seeds
from scripts.common.curves import LOSS_FLOOR, draw_final_losses, draw_panels
from scripts.sharpness.figures import fig1


def records(*curves, column="loss"):
    """One run per curve. A run with a value that is not finite has diverged."""
    return pd.concat(
        pd.DataFrame({"step": range(len(curve)), column: curve}).assign(
            seed=seed, status="finished" if np.isfinite(curve).all() else "diverged"
        )
        for seed, curve in enumerate(curves)
    )


def marks(axes, marker):
    return [
        p for line in axes.lines if line.get_marker() == marker for p in line.get_xydata().tolist()
    ]


@pytest.fixture
def axes():
    return Figure().subplots()


@pytest.mark.parametrize("bars", [False, True])
def test_one_large_seed_widens_the_range_and_leaves_the_line(axes, bars):
    draw_seeds(axes, records([1, 1e-6], [2, 1e-5], [3, 100]), "loss", "GD", bars=bars)
    assert axes.lines[0].get_ydata().tolist() == [2, 1e-5]
    (spread,) = axes.collections
    corners = {tuple(point) for path in spread.get_paths() for point in path.vertices}
    assert corners == {(0, 1), (0, 3), (1, 1e-6), (1, 100)}


@pytest.mark.parametrize(
    ("column", "lost", "median"),
    [("loss", np.inf, 0.4), ("sharpness", np.nan, 0.4), ("accuracy", np.nan, 0.2)],
)
def test_a_diverged_seed_counts_as_the_worst(column, lost, median):
    data = records([1, 0.2], [1, 0.4], [1, lost], column=column)
    for rows in (data, data[np.isfinite(data[column])]):
        assert over_seeds(rows, "step", column)["median"].tolist() == [1, median]


def test_a_step_without_a_measurement_is_skipped():
    data = records([1, 2, 3], [1, 2, np.inf], [1, 2, 5])
    data["loss"] = data["loss"].where(data["step"] != 1)
    assert over_seeds(data, "step", "loss")["median"].to_dict() == {0: 1, 2: 5}


def test_each_diverged_seed_has_a_cross_though_the_median_goes_on(axes):
    axes.set_ylim(0, 10)
    diverged = [4, 16, np.inf], [5, np.inf, np.inf]
    draw_seeds(axes, records(*[[3, 2, 1]] * 3, *diverged), "loss", "GD")
    assert axes.lines[0].get_label() == "GD (2 of 5 diverged)"
    assert axes.lines[0].get_ydata().tolist() == [3, 2, 1]
    assert marks(axes, "X") == [[0.5, 10], [0, 5]]


@pytest.mark.parametrize(("last", "is_cut"), [(1e-30, True), (1e-6, False)])
def test_a_loss_axis_that_is_cut_says_so(axes, last, is_cut):
    draw_panels([axes], ["loss"], [(records([1, last]), {"label": "GD"})])
    assert (axes.get_ylim()[0] == LOSS_FLOOR) == is_cut
    assert any("axis cut" in note.get_text() for note in axes.texts) == is_cut


def test_a_final_loss_beyond_the_axes_stands_on_their_edge(axes):
    axes.set_ylim(1e-3, 10)
    draw_final_losses(axes, [0, 1, 2], records([1], [1e-30], [np.inf]), "black")
    assert [marks(axes, marker) for marker in "ovX"] == [[[0, 1]], [[1, 1e-3]], [[2, 10]]]


@pytest.mark.parametrize(("s_eff", "false"), [(3.0, []), (7.0, ["7 ≤ 5"]), (1.0, ["1 ≥ 2"])])
def test_fig1_calls_an_inequality_false_when_it_is(monkeypatch, s_eff, false):
    values = dict.fromkeys(["seed", "step", *fig1.QUANTITIES, "s_eff_true_fisher"], 2.0)
    values |= {"ideal_bound": 5.0, "ideal_bound_true_fisher": 5.0, "general_bound": 9.0}
    monkeypatch.setattr(fig1, "trace", lambda _: pd.DataFrame([values | {"s_eff": s_eff}]))
    texts = [text.get_text() for text in fig1.build(None).figure.axes[0].texts]
    assert [text for text in texts if "false" in text] == [f"✗ {claim} is false" for claim in false]
