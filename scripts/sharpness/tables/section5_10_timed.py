"""§5.10 and §5.14: GD and SP-GD on MNIST at equal CPU time."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table
from scripts.common.style import method_name
from scripts.sharpness.mnist import time_matched


def build(results: Results) -> Table:
    data = time_matched(results)
    note = (
        "The budget is the CPU time of GD's updates, without evaluation. A method that is within "
        "it stops at the end of its run. Timings vary between builds, and the steps reached vary "
        "with them. The paper timed a GPU, whose generator also drew another subset."
    )
    shown = {
        "Method": map(method_name, data["method"]),
        "Seed": data["seed"],
        "Cost relative to GD": [f"{cost:.2f}" for cost in data["relative_cost"]],
        "Steps within the budget": data["step"],
        "Accuracy there (%)": data["percent"],
        "After all steps (%)": data["percent_all_steps"],
    }
    return Table("§5.10: MNIST at equal time", note, data, shown)
