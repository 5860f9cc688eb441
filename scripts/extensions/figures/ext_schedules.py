"""Step size, sharpness and their product under each schedule, on the first problem."""

from effsharp.pipeline.reporting.figures import BLACK, GREY, SHARPNESS, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import LINE_STYLES, SETTING_COLORS, problem_name
from scripts.extensions.schedules import label, trajectories

PANELS = {
    "rate": "Step size η",
    "sharpness": f"Sharpness {SHARPNESS}",
    "load": f"η·{SHARPNESS}/2: the edge is at 1",
}


def build(results: Results) -> Plot:
    data = trajectories(results)
    problem = data["problem"].iloc[0]
    figure, grid = panels(f"GD under schedules, on the {problem_name(problem)}", len(PANELS))
    figure.set_figheight(4.1)
    colors, dashes = iter(SETTING_COLORS), iter(LINE_STYLES)
    for (schedule, lr), runs in data[data["problem"] == problem].groupby(["schedule", "lr"]):
        is_control = schedule == "constant"
        color = GREY if is_control else next(colors, BLACK)
        dash = next(dashes, "-") if is_control else "-"
        medians = runs.groupby("step")[list(PANELS)].median()
        for axes, (column, title) in zip(grid, PANELS.items(), strict=True):
            axes.plot(medians[column], color=color, linestyle=dash, label=label(schedule, lr))
            axes.set(title=title, xlabel="step")
    grid[-1].axhline(1, color=BLACK, linewidth=0.9)
    legend_below(figure, 3, "medians over seeds")
    return Plot(figure, data)
