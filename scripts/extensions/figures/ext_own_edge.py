"""Each method's effective sharpness over its own stability threshold."""

from effsharp.reporting.figures import BLACK, S_EFF, Plot, panels
from effsharp.reporting.results import Results
from scripts.common.style import SETTING_COLORS, method_name, problem_name
from scripts.extensions.own_edge import SETTING, trajectories

LIMITS = (1e-3, 1e5)


def build(results: Results) -> Plot:
    data = trajectories(results)
    problems, methods = data["problem"].unique(), data["method"].unique()
    columns = min(3, len(methods))
    title = "Effective sharpness over each method's threshold; a line per seed, × if diverged"
    figure, grid = panels(title, columns, len(problems) * -(-len(methods) // columns), sharey=True)
    figure.set_figheight(figure.get_figheight() * 0.85)
    for axes, ((problem, method), runs) in zip(
        grid, data.groupby(["problem", "method"], sort=False), strict=False
    ):
        settings = runs.groupby(["lr", "damping"], dropna=False)
        for color, ((lr, damping), seeds) in zip(SETTING_COLORS, settings, strict=False):
            label = f"η = {lr:g}" + ("" if seeds["damping"].isna().all() else f", γ = {damping:g}")
            for index, (_, run) in enumerate(seeds.groupby("seed")):
                axes.plot(
                    run["step"],
                    run["load"],
                    color=color,
                    linewidth=0.9,
                    alpha=0.8,
                    label=None if index else label,
                )
                if run["status"].iloc[0] == "diverged":
                    end = run[run["load"].notna()].tail(1)
                    axes.plot(
                        end["step"], end["load"].clip(*LIMITS), "X", color=color, clip_on=False
                    )
        axes.axhline(1, color=BLACK, linestyle="--", linewidth=0.9)
        axes.set(
            title=f"{method_name(method)}: {problem_name(problem)}",
            xlabel="step",
            yscale="log",
            ylim=LIMITS,
        )
        axes.legend(loc="upper right", ncols=2, columnspacing=1)
    for axes in grid[::columns]:
        axes.set_ylabel(S_EFF + " / threshold")
    shown = [
        *SETTING,
        "seed",
        "status",
        "step",
        "loss",
        "s_eff",
        "s_eff_converged",
        "sharpness",
        "threshold",
        "load",
    ]
    return Plot(figure, data[shown])
