"""Figure 1: how the bounds follow from the two splits of H, with §5.4's last checkpoint."""

import operator
import re

from effsharp.pipeline.reporting.figures import BLACK, RED, S_EFF, Plot, panels
from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import text
from scripts.common.style import BOUNDS
from scripts.sharpness.bounds import QUANTITIES, trace

# Position and lines of each box. `<name>` stands for that measured value.
BOXES = {
    "hessian": (0.5, 0.92, [
        r"$H = G + Q$, with $\epsilon = \|Q\|$ = <epsilon>",
        S_EFF + r" $= \lambda_\max((F + \gamma I)^{-1} H)$ = <s_eff>",
    ]),
    "equal": (0.16, 0.64, ["If $G = F$:", "true of the model's Fisher,", "not the empirical one"]),
    "unequal": (0.5, 0.64, [r"If $G \neq F$:", r"$\delta = \|G - F\|$ = <delta>"]),
    "eigenpairs": (0.84, 0.64, [r"Eigenpairs $(\mu_j, v_j)$", r"of $F + \gamma I$"]),
    "ideal_bound": (0.16, 0.37, ["Theorem IV.2", S_EFF + r" $\leq 1 + \epsilon/\mu_\min$"]),
    "general_bound": (0.5, 0.37, [
        "Corollary IV.4", S_EFF + r" $\leq 1 + (\epsilon + \delta)/\mu_\min$",
    ]),
    "rayleigh_lower": (0.84, 0.37, [
        "Theorem IV.3, valid under damping",
        S_EFF + r" $\geq \mathrm{max}_j\, v_j^\top H v_j/\mu_j$",
    ]),
}  # fmt: skip
RELATIONS = {"≤": operator.le, "≥": operator.ge}
# Under each box: the bound, its relation to S_eff, the suffix of both columns, and the Fisher.
CHECKS = [
    ("ideal_bound", "≤", "", "Empirical Fisher, so G ≠ F"),
    ("ideal_bound", "≤", "_true_fisher", "True Fisher, as it assumes"),
    ("general_bound", "≤", "", "Empirical Fisher"),
    ("rayleigh_lower", "≥", "", "Empirical Fisher"),
]


def build(results: Results) -> Plot:
    columns = ["seed", "step", *QUANTITIES, "s_eff_true_fisher", "ideal_bound_true_fisher"]
    last = trace(results).tail(1)[columns]
    figure, (axes,) = panels("How the bounds on effective sharpness arise, and which hold", 1)
    figure.set_size_inches(8.6, 5)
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
    for name, relation, suffix, fisher in CHECKS:
        value, bound = (last[column + suffix].item() for column in ("s_eff", name))
        x, y = BOXES[name][0], 0.13 if suffix else 0.24
        axes.text(x, y, f"{fisher}:", ha="center")
        claim = f"{text(value)} {relation} {text(bound)}"
        holds = RELATIONS[relation](value, bound)
        verdict, color = (f"✓ {claim} holds", BLACK) if holds else (f"✗ {claim} is false", RED)
        axes.text(x, y - 0.045, verdict, ha="center", color=color, weight="bold")
    where = (
        f"Values: step {last['step'].item()} of Fig. 4. In the boxes, F is the empirical Fisher."
    )
    axes.text(0.5, 0, where, ha="center")
    return Plot(figure, last)
