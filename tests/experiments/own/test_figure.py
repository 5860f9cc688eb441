"""The options of a study's figure."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from effsharp.errors import InputError
from effsharp.experiments.loop.execution import execute_to_file
from effsharp.experiments.specs.figure import FigureOptions
from effsharp.pipeline.planning.plan import Plan
from effsharp.pipeline.reporting.results import Results
from scripts.studies.figures import study as figure
from scripts.studies.tables import study as table

STUDY = {
    "data": {"name": "linear_teacher", "features": 3, "depth": 1, "samples": 12},
    "model": {"name": "mlp", "depth": 2, "activation": "tanh"},
    "loss": "mse",
    "methods": {
        "gd": {"lr": 0.1},
        "nesterov": {"name": "gd", "lr": 0.2, "momentum": 0.5, "nesterov": True, "warmup_steps": 2},
        "adam": {"lr": 0.01},
    },
    "steps": 4,
    "seeds": [0, 1],
}


def plan(**changes):
    return Plan({"experiments": {"mine": STUDY | changes}})


def results_of(**changes):
    runs = plan(**changes).runs(["mine"])
    for run in runs:
        execute_to_file(run.spec.to_dict(), run.path)
    return Results({"mine": [run.entry() for run in runs]})


def drawn(results, **options):
    return figure.build(results, FigureOptions(**options))


def thresholds(axes):
    return [list(line.get_ydata()) for line in axes.lines if line.get_label() == "threshold"]


@pytest.mark.parametrize("probes", [{}, {"probes": {"sharpness": {"at": [0, 1, 2, 3]}}}])
def test_a_threshold_is_drawn_beside_the_sharpness_that_it_bounds(probes):
    panels = ["sharpness", "effective_sharpness"]
    raw, effective = drawn(results_of(**probes), panels=panels).figure.axes
    plain = [[20, 20], pytest.approx([15, 7.5, 7.5, 7.5])]
    assert thresholds(raw) == plain
    assert raw.get_ylim()[1] > 20
    assert thresholds(effective) == ([] if probes else [*plain, pytest.approx([3800, 3800])])


def test_a_summed_loss_has_no_threshold_beside_a_sharpness_on_other_examples():
    probes = {"sharpness": {"every": 1}, "effective_sharpness": {"every": 1, "samples": 6}}
    results = results_of(loss="half_squares", methods={"gd": {"lr": 0.01}}, probes=probes)
    raw, effective = drawn(results, panels=["sharpness", "effective_sharpness"]).figure.axes
    assert (thresholds(raw), thresholds(effective)) == ([], [[200, 200]])


def test_limits_from_zero_make_the_loss_axis_linear():
    (axes,) = drawn(results_of(), panels={"loss": {"limits": [0, 3]}}).figure.axes
    assert (axes.get_yscale(), axes.get_ylim()) == ("linear", (0, 3))


@pytest.mark.parametrize(("width", "inches"), [("one_column", 3.3), ("two_columns", 6.9), (5, 5)])
def test_at_any_width_the_text_is_legible_and_apart(width, inches):
    (plot := drawn(results_of(), width=width)).save("figure")
    assert Image.open("figure.png").width == round(200 * inches)
    page = plot.figure
    page.draw_without_rendering()
    assert min(text.get_fontsize() for text in page.findobj(Text) if text.get_text()) >= 7
    parts = [*page.axes, *page.subfigs[0].legends, *page.texts]
    boxes = [part.get_tightbbox() for part in parts]
    assert all(page.bbox.padded(1).count_contains(box.corners()) == 4 for box in boxes)
    assert not any(a.padded(-1).overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert min(axes.bbox.height for axes in page.axes) > page.dpi


def test_panels_labels_scales_and_a_style_sheet():
    Path("my.mplstyle").write_text(
        "font.size: 11\nsavefig.dpi: 50\naxes.prop_cycle: cycler(color=['r', 'g', 'b'])"
    )
    options = {
        "panels": {
            "stability": None,
            "loss": {"scale": "linear", "label": "$L$", "limits": [0, 3]},
        },
        "x": {"label": "update", "scale": "log"},
        "labels": {"gd": "GD", "adam, lr 0.01": "Adam"},
        "title": "",
        "style": "my.mplstyle",
    }
    (plot := drawn(results := results_of(), **options)).save("figure")
    stability, loss = plot.figure.axes
    assert (loss.get_yscale(), loss.get_ylim(), loss.get_ylabel()) == ("linear", (0, 3), r"\$L\$")
    assert (stability.get_xscale(), stability.get_xlabel()) == ("log", "update")
    assert (loss.xaxis.label.get_fontsize(), loss.lines[0].get_color()) == (11, "r")
    assert Image.open("figure.png").width == 345
    entries = [text.get_text() for text in plot.figure.subfigs[0].legends[0].get_texts()]
    assert entries == ["GD, lr 0.1", "nesterov, lr 0.2", "Adam"]
    assert not plot.figure.get_suptitle()
    assert drawn(results, **options, math=True).figure.axes[1].get_ylabel() == "$L$"
    with pytest.raises(InputError, match=r"figure\.labels: unknown method or entry 'sgd'"):
        drawn(results, labels={"sgd": "SGD"})


@pytest.mark.parametrize("line", ["font.sise: 9", "axes.facecolor: #ffffe0", "font.size 9"])
def test_a_line_that_a_style_sheet_cannot_use_is_named(line):
    Path("my.mplstyle").write_text(f"font.size: 9\n{line}\n")
    with pytest.raises(InputError, match=r"figure\.style: .*my\.mplstyle.* line 2"):
        drawn(results_of(), style="my.mplstyle")


def test_a_log_axis_of_steps_starts_at_the_first_measurement_after_step_zero():
    results = results_of(probes={"sharpness": {"at": [0, 2, 3]}})
    (axes,) = drawn(results, panels=["sharpness"], x={"scale": "log"}).figure.axes
    assert list(axes.lines[0].get_xdata()) == [2, 3]


def test_gauss_newtons_margin_comes_with_its_caveat():
    results = results_of(methods={"gauss_newton": {}})
    assert "no advice on its rate" in drawn(results, width=12).figure.get_suptitle()
    assert "no advice on its rate" in table.build(results).note
    assert "foretells" not in table.build(results_of()).note


def test_the_table_keeps_the_peak_that_a_schedule_hides():
    results = results_of(methods={"gd": {"lr": 0.1, "schedule": "cosine"}}, seeds=[0])
    (row,) = table.build(results).data.itertuples()
    assert row.peak_load_median == drawn(results).data["load"].max() > 3 * row.load_median


SCRIPT = """
from matplotlib import pyplot as plt

def draw(curves, results):
    figure, axes = plt.subplots()
    axes.plot(curves.groupby("step")["loss"].mean())
    axes.set_title(str(len(results.runs("mine"))))
    return figure

def forgetful(curves): pass
"""


def test_a_users_script_draws_from_the_curves():
    Path("mine.py").write_text(SCRIPT)
    plot = drawn(results := results_of(), script="mine.py:draw")
    (axes,) = plot.figure.axes
    assert np.allclose(axes.lines[0].get_ydata(), plot.data.groupby("step")["loss"].mean())
    assert axes.title.get_text() == "6"
    with pytest.raises(InputError, match="must return a Matplotlib Figure, not NoneType"):
        drawn(results, script="mine.py:forgetful")


def test_options_and_their_files_make_the_figure_stale_and_no_run():
    marks = set()
    for text in ("font.size: 9", "font.size: 10"):
        Path("my.mplstyle").write_text(text)
        for width in (3, 4):
            planned = plan(figure={"style": "my.mplstyle", "width": width})
            assert planned.specs.keys() == plan().specs.keys()
            marks.add(planned.figure_marks["mine"])
    assert len(marks) == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": "column"}, "one_column, two_columns or a number"),
        ({"panels": ["los"]}, "Did you mean 'loss'"),
        ({"labels": {"sgd": "SGD"}}, "labels: unknown method 'sgd'"),
        ({"panels": []}, "panels"),
        ({"widht": 3}, "Did you mean 'width'"),
        ({"x": {"scale": "log", "limits": [0, 1]}}, "are positive"),
        ({"style": "none.mplstyle"}, "There is no file"),
        ({"script": "mine.py:draw", "width": 3}, "takes no width"),
    ],
)
def test_bad_options_stop_the_command_before_any_job(options, message):
    with pytest.raises(InputError, match=f"experiments.mine.figure.*{message}"):
        plan(figure=options)
