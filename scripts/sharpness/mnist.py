"""The MNIST statistics that tables and claims share."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results
from effsharp.pipeline.reporting.statistics import paired_t_p
from effsharp.pipeline.reporting.tables import summarise


def accuracies(results: Results) -> pd.DataFrame:
    """Final test accuracy in percent, and each GD run against SP-GD, paired by seed."""
    final = results.final("mnist", "accuracy")
    final = final.assign(percent=100 * final["accuracy"])
    summary = summarise(final, ["method", "lr", "params"], ["percent"])
    reference = final[final["method"] == "spgd"].groupby("seed")["percent"].mean()
    leads, p_values = {}, {}
    for index, row in summary[summary["method"] != "spgd"].iterrows():
        runs = final[(final["method"] == row["method"]) & (final["lr"] == row["lr"])]
        ours, theirs = reference.loc[runs["seed"]].to_numpy(), runs["percent"].to_numpy()
        leads[index], p_values[index] = (ours - theirs).mean(), paired_t_p(ours, theirs)
    return summary.assign(spgd_lead=pd.Series(leads), p=pd.Series(p_values))


def time_matched(results: Results) -> pd.DataFrame:
    """Each method at the last step it reached within the CPU time of GD's whole run."""
    accuracy = results.records("mnist_timed", "accuracy")[["run", "step", "accuracy"]]
    records = results.records("mnist_timed", "training").merge(accuracy, on=["run", "step"])
    whole = records[records["step"] == records["steps"]].set_index("run")
    budget = whole[whole["method"] == "gd"].groupby("seed")["cpu_seconds"].max()
    within = records[records["cpu_seconds"] <= records["seed"].map(budget)]
    matched = within.groupby("run", sort=False).tail(1)
    return matched[["method", "lr", "seed", "step"]].assign(
        percent=100 * matched["accuracy"],
        percent_all_steps=100 * matched["run"].map(whole["accuracy"]),
        relative_cost=matched["run"].map(whole["cpu_seconds"]) / matched["seed"].map(budget),
    )
