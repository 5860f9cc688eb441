"""The measured side of `workflow/claims/training.yaml`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from effsharp.pipeline.reporting import statistics
from effsharp.pipeline.reporting.results import Results
from scripts.sharpness.damping import rule_of_thumb, sweep
from scripts.sharpness.regression import (
    ROUNDING_FLOOR,
    comparison,
    scores,
    spectrum_association,
    step_costs,
)


def edge_proximity(results: Results, rates: list[float]) -> ArrayLike:
    final = results.final("edge", "sharpness").set_index("lr").loc[rates]
    return final["sharpness"] * final.index / 2


def loss_rises(
    results: Results, experiment: str, rates: list[float], method: str = "gd"
) -> ArrayLike:
    curves = results.curves(experiment, method=method)
    rose = (curves.groupby("run")["loss"].diff() > 0) & (curves["loss"] > ROUNDING_FLOOR)
    return rose.groupby(curves["lr"]).sum().loc[rates]


def gd_sharpness(results: Results) -> float:
    return results.final("regression", "sharpness", method="gd")["sharpness"].mean()


def spgd_setbacks(results: Results) -> float:
    """Over many steps, since the loss at any one of them is chaotic."""
    curves = results.curves("regression", method="spgd")
    above = curves["loss"] > curves.groupby("run")["loss"].transform("first")
    return 100 * above[curves["step"] >= curves["steps"] / 2].mean()


def spgd_peak(results: Results) -> float:
    curves = results.curves("regression", "effective_sharpness", method="spgd")
    return curves.groupby("step")["s_eff"].mean().max()


def table4(results: Results, method: str, columns: list[str]) -> ArrayLike:
    return comparison(results, method=method).iloc[0][columns]


def final_loss(results: Results, sd: bool = False, **where: Any) -> ArrayLike:
    return statistics.mean_and_sd(results.final(**where)["loss"])[: 1 + sd]


def loss_ratio(results: Results, of: dict[str, Any], to: dict[str, Any]) -> float:
    return results.final(**of)["loss"].mean() / results.final(**to)["loss"].mean()


def own_edge(
    results: Results, method: str, table: str = "effective_sharpness", column: str = "s_eff"
) -> float:
    curves = results.curves("full_fisher", table, method=method)
    return (curves["lr"] * curves[column]).median()


def settling(results: Results, method: str) -> ArrayLike:
    final = results.final("full_fisher", "effective_sharpness", method=method)
    rises = loss_rises(results, "full_fisher", final["lr"].unique().tolist(), method)
    return [final["s_eff"].min(), final["s_eff"].max(), np.sum(rises)]


def gd_score_change(results: Results, critical: float) -> float:
    gd = scores(results, method="gd")
    above = gd["lr"] > critical
    return gd.loc[above, "score"].median() - gd.loc[~above, "score"].median()


def spgd_failures(results: Results) -> int:
    spgd = scores(results, method="spgd")
    return (spgd["loss"] > spgd["start_loss"]).sum()


def spread_ratio(results: Results, spgd_problem: str) -> float:
    gd = results.records("spectrum", "hessian", problem="dln_main", method="gd")
    spgd = results.records("spectrum", "hessian", problem=spgd_problem, method="spgd")
    return float(np.ptp(gd["value"]) / np.ptp(spgd["value"]))


def association(results: Results) -> ArrayLike:
    return spectrum_association(results, problem="dln_main", method="gd")["r"]


def diagonal_gain(results: Results) -> float:
    scalar = results.final("regression", method="spgd")["loss"].median()
    return scalar / results.final("approximations", method="diagonal")["loss"].mean()


def iteration_time(results: Results) -> float:
    gd = step_costs(results).query("method == 'gd'")
    return (gd["update_mean"] + gd["solve_mean"]).item()


def swept_loss(results: Results, dampings: str, statistic: str) -> float:
    return sweep(results).query(dampings)["loss_mean"].agg(statistic)


def suggested_damping(results: Results) -> float:
    return rule_of_thumb(results)[0]
