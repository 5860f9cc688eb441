"""§5.14: the cost of a step on the linear network."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, text
from scripts.common.style import method_name
from scripts.sharpness.regression import step_costs


def build(results: Results) -> Table:
    data = step_costs(results)
    note = (
        "CPU time on one thread of the machine that built this table, mean over seeds. The paper's "
        "time per iteration includes a sharpness estimate, which outweighs a first-order update."
    )
    shown = {
        "Method": map(method_name, data["method"]),
        "Update (ms)": [text(1e3 * seconds, 2) for seconds in data["update_mean"]],
        "Sharpness solve (ms)": [text(1e3 * seconds, 2) for seconds in data["solve_mean"]],
    }
    return Table("§5.14: cost per step", note, data, shown)
