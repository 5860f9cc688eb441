"""§5.10: test accuracy on MNIST, with the paired t-test."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, plus_minus
from scripts.common.style import method_name
from scripts.sharpness.mnist import accuracies


def build(results: Results) -> Table:
    data = accuracies(results)
    note = (
        f"Mean ± s.d. over {data['runs'].max()} seeds, on all test images, before the last update. "
        "The t-test is two-sided and paired by seed."
    )
    shown = {
        "Method": map(method_name, data["method"]),
        "η": data["lr"],
        "Accuracy (%)": plus_minus(data, "percent", ".2f"),
        "SP-GD's lead (points)": data["spgd_lead"],
        "p": data["p"],
    }
    return Table("§5.10: MNIST", note, data, shown)
