"""The bounds on the MNIST network, by checkpoint, sample size and Fisher."""

import pandas as pd

from effsharp.pipeline.reporting.results import Results

VALUES = ["s_eff", "epsilon", "delta", "ideal_bound", "general_bound"]


def measurements(results: Results) -> pd.DataFrame:
    """`residual` is the largest relative residual of a row's solves."""
    tables = [
        name
        for name in results.file(results.runs("ext_mnist")["run"][0]).records
        if name != "training"
    ]
    empirical = pd.concat(results.records("ext_mnist", table) for table in tables)
    relative = [empirical[f"{name}_error"] / empirical[name] for name in VALUES[:3]]
    empirical = empirical.assign(
        fisher="empirical_fisher", residual=pd.concat(relative, axis=1).max(axis=1)
    )

    true = results.records("ext_mnist_true", "fisher_sharpness")
    true = true.assign(
        fisher="gauss_newton", samples=true["data.samples"], residual=true["error"] / true["s_eff"]
    )
    # ε does not depend on the Fisher, and with G in F's place δ is zero and the two bounds agree.
    keys = ["seed", "step", "samples"]
    true = true.merge(empirical[[*keys, "epsilon", "ideal_bound"]], on=keys, how="left")
    true = true.assign(delta=0.0, general_bound=true["ideal_bound"])
    columns = ["fisher", "params", *keys, "status", *VALUES, "residual", "converged"]
    return pd.concat([empirical, true], ignore_index=True)[columns].sort_values(
        ["fisher", "samples", "step"]
    )
