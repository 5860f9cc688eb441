"""Figure 1: how the bounds follow from the two splits of H, with §5.4's last checkpoint."""

import re

from effsharp.reporting.figures import BLACK, S_EFF, Plot, panels
from effsharp.reporting.results import Results
from effsharp.reporting.tables import text
from scripts.common.style import BOUNDS
from scripts.sharpness.bounds import QUANTITIES, bounds

# Position and lines of each box. `<name>` stands for that measured value.
BOXES = {
    "hessian": (0.5, 0.91, [
        r"$H = G + Q$, with $\epsilon = \|Q\|$ = <epsilon>",
        S_EFF + r" $= \lambda_\max((F + \gamma I)^{-1} H)$ = <s_eff>",
    ]),
    "equal": (0.16, 0.58, ["If $G = F$:", "true of the model's Fisher,", "not the empirical one"]),
    "unequal": (0.5, 0.58, [r"If $G \neq F$:", r"$\delta = \|G - F\|$ = <delta>"]),
    "eigenpairs": (0.84, 0.58, [r"Eigenpairs $(\mu_j, v_j)$", r"of $F + \gamma I$"]),
    "ideal_bound": (0.16, 0.24, [
        "Theorem IV.2", S_EFF + r" $\leq 1 + \epsilon/\mu_\min$", "= <ideal_bound>",
    ]),
    "general_bound": (0.5, 0.24, [
        "Corollary IV.4", S_EFF + r" $\leq 1 + (\epsilon + \delta)/\mu_\min$", "= <general_bound>",
    ]),
    "rayleigh_lower": (0.84, 0.24, [
        "Theorem IV.3, valid under damping",
        S_EFF + r" $\geq \mathrm{max}_j\, v_j^\top H v_j/\mu_j$",
        "= <rayleigh_lower>",
    ]),
}  # fmt: skip


def build(results: Results) -> Plot:
    last = bounds(results, "bound_trace").tail(1)[["seed", "step", *QUANTITIES]]
    figure, (axes,) = panels("How the bounds on effective sharpness arise", 1)
    figure.set_size_inches(8.6, 4.4)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    axes.set_axis_off()
    patches = {}
    for name, (x, y, lines) in BOXES.items():
        words = re.sub(r"<(\w+)>", lambda field: text(last[field[1]].item()), "\n".join(lines))
        edge = BOUNDS.get(name, {"color": BLACK})["color"]
        frame = {"boxstyle": "round,pad=0.7", "facecolor": "white", "edgecolor": edge}
        label = axes.text(x, y, words, ha="center", va="center", bbox=frame, linespacing=1.5)
        patches[name] = label.get_bbox_patch()
    cases = {"equal": "ideal_bound", "unequal": "general_bound", "eigenpairs": "rayleigh_lower"}
    for start, end in [*(("hessian", case) for case in cases), *cases.items()]:
        arrow = {
            "arrowstyle": "-|>",
            "color": BLACK,
            "patchA": patches[start],
            "patchB": patches[end],
        }
        axes.annotate("", BOXES[end][:2], BOXES[start][:2], arrowprops=arrow)
    where = f"Values: step {last['step'].item()} of Fig. 4, with the empirical Fisher as F."
    axes.text(0.5, 0.02, where, ha="center")
    return Plot(figure, last)
