"""The largest stable rate on mini-batches, and how near each rule comes to it."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, with_range
from scripts.common.style import method_name
from scripts.extensions.noise import RULES, advice, by_setting


def build(results: Results) -> Table:
    data = by_setting(advice(results), ["observed_lr", *RULES])
    shown = {
        "Method": map(method_name, data["method"]),
        "Batch": data["batch_size"],
        "Observed rate": with_range(data, "observed_lr"),
        **{f"Advised/observed: {name}": with_range(data, key) for key, name in RULES.items()},
        "Diverged": data["diverged"],
    }
    note = (
        f"Medians (and range) over {data['seeds'].max()} seeds. The observed rate is the largest "
        "at which a copy of the run keeps half of its gain. Advice above 1 is too bold."
    )
    return Table("The largest stable learning rate, by batch size", note, data, shown)
