"""What each rule for the damping reaches, and what it costs."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text, with_range
from scripts.common.style import method_name, problem_name
from scripts.extensions.race import SOLVED
from scripts.extensions.steering import RULES, TASK, curves, finals


def build(results: Results) -> Table:
    final = finals(curves(results))
    medians = ["loss", "solved_step", "cost", "loss_at_equal_time"]
    counts = ["beats_tuned", "beats_levenberg_marquardt", "diverged"]
    data = final.groupby([*TASK, "rule", "damping"], sort=False, as_index=False).agg(
        seeds=("seed", "size"),
        **{name: (name, "median") for name in medians},
        lowest_loss=("loss", "min"),
        highest_loss=("loss", "max"),
        **{name: (name, "sum") for name in counts},
    )
    headings = ["Steps to solve", "Time", "Loss, equal time"]
    shown = {
        "Problem": map(problem_name, data["problem"]),
        "Method": map(method_name, data["method"]),
        "Rule": data["rule"].map(RULES),
        "First γ": [text(value, 2) for value in data["damping"]],
        "Loss": with_range(data, "loss"),
        **{h: [text(v, 2) for v in data[c]] for h, c in zip(headings, medians[1:], strict=True)},
        "Ahead of the constant": data["beats_tuned"],
        "Ahead of LM": data["beats_levenberg_marquardt"],
        "Diverged": data["diverged"],
    }
    trials = results.planned("ext_steering_tuning")["damping"].nunique()
    note = (
        f"Medians (and range) of the training loss over {data['seeds'].max()} seeds after "
        f"{final['step'].max()} full-batch steps. The constant is the best of {trials} on another "
        "seed. Time counts a rule's measurements and is relative to the constant's one run, "
        f"without its tuning. A seed is ahead if it reaches {SOLVED:g} sooner or, where the rival "
        "never does, ends lower."
    )
    return Table("Rules for the damping", note, data, shown)
