"""Training loss against CPU time under each rule for the damping."""

from effsharp.pipeline.reporting.figures import BLACK, BLUE, GREY, RED, Plot, legend_below, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import method_name, problem_name
from scripts.extensions.race import SOLVED
from scripts.extensions.steering import RULES, curves

COLORS = dict(zip(RULES, (BLACK, RED, BLUE, GREY), strict=True))


def build(results: Results) -> Plot:
    data = curves(results)
    title = "Rules for natural gradient's damping, with the time that they take"
    figure, grid = panels(title, data["problem"].nunique(), data["method"].nunique())
    for axes, ((method, problem), runs) in zip(
        grid, data.groupby(["method", "problem"]), strict=False
    ):
        medians = runs.groupby(["rule", "step"])[["cpu_seconds", "loss"]].median()
        for rule, curve in medians.groupby("rule"):
            axes.plot(
                curve["cpu_seconds"], curve["loss"], color=COLORS[str(rule)], label=RULES[str(rule)]
            )
        axes.set(title=f"{method_name(method)}: {problem_name(problem)}", yscale="log")
        axes.set(xlabel="CPU seconds", ylabel="training loss")
        top = 4 * runs.loc[runs["step"] == 0, "loss"].max()
        axes.set_ylim(max(medians["loss"].min() / 2, SOLVED), top)
    legend_below(figure, len(RULES), f"medians over seeds; losses are cut off at {SOLVED:g}")
    return Plot(figure, data)
