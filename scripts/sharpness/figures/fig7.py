"""Figure 7: how far the loss falls at each step size."""

import numpy as np

from effsharp.pipeline.reporting.figures import BLACK, Plot, panels
from effsharp.pipeline.reporting.results import Results
from scripts.common.style import method_name
from scripts.sharpness.regression import SCORE_FLOOR, scores


def build(results: Results) -> Plot:
    data = scores(results)
    data["shown"] = data["score"].where(data["status"] == "finished", -np.inf)
    grid = data.groupby(["method", "lr"])["shown"].mean().unstack()
    start = -np.log10(data["start_loss"]).mean()
    figure, (axes,) = panels(
        f"Convergence score by step size (the starting loss scores {start:.1f})", 1
    )
    figure.set_size_inches(9.5, 2.6)
    top = -np.log10(SCORE_FLOOR)
    image = axes.imshow(grid, aspect="auto", vmin=-2, vmax=top, cmap="viridis")
    for row, column in np.ndindex(grid.shape):
        score = grid.to_numpy()[row, column]
        words = "diverged" if np.isinf(score) else "" if np.isnan(score) else f"{score:.1f}"
        color = "white" if -np.inf < score < top / 2 else BLACK
        axes.text(
            column, row, words, ha="center", va="center", color=color, rotation=90 * np.isinf(score)
        )
    axes.set_xticks(range(grid.shape[1]), [f"{lr:.2g}" for lr in grid.columns])
    axes.set_yticks(range(len(grid)), [method_name(method) for method in grid.index])
    axes.set_xlabel("step size η")
    axes.grid(visible=False)
    figure.colorbar(image, label=r"$-\log_{10}$(final loss + 1e-12)", extend="min", pad=0.02)
    return Plot(figure, data[["method", "lr", "seed", "status", "start_loss", "loss", "score"]])
