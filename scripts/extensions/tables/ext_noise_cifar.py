"""S_eff over its threshold on the reduced CIFAR-10, without and with the noise."""

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.tables import Table, with_range
from scripts.common.style import method_name
from scripts.extensions.noise_cifar import runs_and_settings


def build(results: Results) -> Table:
    _, data = runs_and_settings(results)
    shown = {
        "Method": map(method_name, data["method"]),
        "Batch": data["batch_size"],
        "S_eff / threshold": with_range(data, "load"),
        "Noise ν": with_range(data, "noise"),
        "With ν": with_range(data, "total_load"),
        "Diverged": data["diverged"],
    }
    note = (
        f"Medians (and range) over {data['seeds'].max()} seeds, at the last step. The threshold "
        f"counts clipping. {data['origin'].iloc[0]}"
    )
    return Table("Noise and the distance to the edge", note, data, shown)
