"""The measured side of `workflow/claims/mnist.yaml`."""

from numpy.typing import ArrayLike

from effsharp.pipeline.reporting.results import Results
from scripts.sharpness.mnist import accuracies, time_matched


def summary(results: Results, method: str, lr: float, columns: list[str]) -> ArrayLike:
    return accuracies(results).set_index(["method", "lr"]).sort_index().loc[(method, lr), columns]


def loss_ratio(results: Results, gd_lr: float) -> float:
    spgd = results.final("mnist", method="spgd")["loss"].mean()
    return spgd / results.final("mnist", method="gd", lr=gd_lr)["loss"].mean()


def spgd_peak(results: Results) -> float:
    return results.curves("mnist", "effective_sharpness").groupby("step")["s_eff"].mean().max()


def excursion_ratio(results: Results, rates: list[float]) -> float:
    gd = results.curves("mnist", "sharpness", method="gd")
    means = gd.groupby(["lr", "step"])["sharpness"].mean().groupby("lr")
    first, second = (means.max() - means.min()).loc[rates]
    return first / second


def timed(results: Results, column: str, methods: list[str]) -> ArrayLike:
    return time_matched(results).set_index("method").loc[methods, column]


def timed_lead(results: Results) -> float:
    percent = time_matched(results).set_index("method")["percent"]
    return percent["spgd"] - percent["gd"]


def accuracy_gain(results: Results, steps: list[int]) -> float:
    records = results.records("mnist_timed", "accuracy", method="spgd")
    before, after = records.set_index("step").loc[steps, "accuracy"]
    return 100 * (after - before)
