"""The claims that have settings of their own: from runs, and against the dense iteration."""

import math
from dataclasses import replace

import numpy as np
import pytest
from support.sgn_oracle import dense_path

from effsharp.experiments.loop.execution import execute
from effsharp.experiments.loop.sampling import Batches
from effsharp.experiments.loop.training import prepare
from effsharp.experiments.specs.spec import RunSpec
from effsharp.pipeline.reporting.results import MissingRunsError, Results
from scripts.sgn.claims import sgn_tight

STEPS, BATCH = 80, 4
ALLOWED = {"lr": 1e11, "damping": 1e19, "radius": 5e-5}
PROBES = {
    "constants": {"name": "sgn_constants"},
    "coupled": {"name": "sgn_coupled", "shift": 0.5, "at": [STEPS // 4, STEPS]},
    "logdet": {"name": "sgn_logdet", "at": [STEPS // 4, STEPS]},
}


def spec_with(width=2, probes=PROBES, batch=BATCH, **optimizer):
    settings = {
        "data": {"name": "sphere", "features": 3, "samples": 8, "test_samples": 4, "noise": 0.1},
        "model": {"name": "ntk_network", "width": width, "symmetric": False},
        "loss": "half_squares",
        "precision": "float64",
        "optimizer": {"name": "sgn", **ALLOWED, **optimizer},
        "batch_size": batch,
        "sampling": "independent",
        "steps": STEPS,
        "seed": 0,
        "probes": probes,
    }
    return RunSpec.from_dict(settings)


def results_of(experiment, spec):
    result = execute(spec)
    entry = {"problem": "toy", "method": "sgn", "path": "run", "spec": result.spec}
    return Results({experiment: [entry]}, files={"run": result})


def dense_distance(spec, steps):
    """‖Δ_k‖_H̄ from runs of their own, with Proposition 2's α, η and λ for this k."""
    run, alpha = prepare(spec), 1 / (BATCH * steps)
    x, y = (tensor.clone() for tensor in run.dataset.train)
    x[0], y[0] = (tensor[0] for tensor in run.dataset.test)
    y[0] = (y[0] - 0.5 * y[0].sign()).clamp(-1, 1)
    lr, damping = alpha * spec.optimizer.lr, alpha * spec.optimizer.damping
    ends, metrics = [], []
    for data in (run.dataset, replace(run.dataset, train=(x, y))):
        drawn = [(x, y.flatten()) for x, y in map(Batches(data, spec).at, range(steps))]
        path, metric = dense_path(run.learner.model, drawn, lr, alpha, damping, ALLOWED["radius"])
        ends.append(path[-1])
        metrics.append(metric)
    apart = ends[0] - ends[1]
    return math.sqrt(apart @ sum(metrics) @ apart / 2)


@pytest.mark.parametrize("damping", [1e15, 1e19])
def test_one_run_gives_the_growth_under_proposition_2s_choices_for_every_k(damping):
    spec = spec_with(damping=damping)
    early, late = (dense_distance(spec, steps) for steps in (STEPS // 4, STEPS))
    found = sgn_tight.excited_growth(results_of("sgn_excited", spec))
    assert found == pytest.approx([math.log(late / early, 4)], abs=1e-5)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ({"radius": 1.0}, "Assumption 2"),
        ({"lr": 2.0}, "below the proposition's"),
        ({"damping": 1e12}, "below the proposition's"),
        ({"width": 8}, "Condition 1"),
    ],
)
def test_runs_outside_proposition_2s_assumptions_do_not_decide_it(changes, fault):
    with pytest.raises(MissingRunsError, match=fault):
        sgn_tight.excited_growth(results_of("sgn_excited", spec_with(**changes)))


@pytest.mark.parametrize(("distances", "slope"), [([1, 16], 1.5), ([1, None], np.inf)])
def test_a_planted_distance_refutes_proposition_2(distances, slope):
    results = results_of("sgn_excited", spec_with())
    results.file("run").records["coupled"]["distance"] = distances
    assert sgn_tight.excited_growth(results) == pytest.approx([slope])


def theorem_2_runs(**optimizer):
    probes = {"constants": PROBES["constants"], "coupled": {"name": "sgn_coupled", "shift": 0.5}}
    return results_of("sgn_tight_distance", spec_with(probes=probes, batch=1, **optimizer))


def test_theorem_2_is_refuted_by_runs_at_opposite_ends_of_the_ball():
    results = theorem_2_runs()
    assert sgn_tight.ratios(results, 2, ["printed"]).item() < 1
    diameter = 2 * ALLOWED["radius"] * math.sqrt(ALLOWED["damping"])
    results.file("run").records["coupled"]["distance"] = [diameter]
    assert sgn_tight.ratios(results, 2, ["printed"]).item() > 1


@pytest.mark.parametrize(
    ("changes", "fault"), [({"damping": 1e15}, "so large a bound"), ({"lr": 2.0}, "conditions")]
)
def test_runs_that_could_not_refute_theorem_2_do_not_decide_it(changes, fault):
    with pytest.raises(MissingRunsError, match=fault):
        sgn_tight.ratios(theorem_2_runs(**changes), 2, ["printed"])
