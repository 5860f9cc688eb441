"""§5.16: the damping sweep, against the rule of thumb."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, plus_minus, text
from scripts.sharpness.damping import rule_of_thumb, sweep


def build(results: Results) -> Table:
    data = sweep(results)
    rule, rank, size = rule_of_thumb(results)
    best = data["damping"].iloc[data["loss_mean"].argmin()]
    note = (
        f"Mean ± s.d. over seeds, after the last update. The best damping is {text(best, 3)}. At "
        f"the start F has {rank} non-zero eigenvalues of {size}. The rule γ = 0.1·μ_median gives "
        f"{text(rule, 3)} on those; the others are zero up to rounding."
    )
    shown = {
        "γ": [text(damping, 3) for damping in data["damping"]],
        "Final loss": plus_minus(data, "loss"),
        "Diverged": data["diverged"],
    }
    return Table("§5.16: SP-GD across dampings", note, data.assign(rule_of_thumb=rule), shown)
