"""The papers' grids, and a user's config over them."""

from collections import Counter, defaultdict

import pytest
from support.project import REPOSITORY
from support.specs import linear_spec

from effsharp.experiments.specs.config import merged, read_yaml
from effsharp.pipeline.planning.archive import Archive
from effsharp.pipeline.planning.build import Build
from effsharp.pipeline.planning.catalogue import Catalogue
from effsharp.pipeline.planning.groups import group_numbers
from effsharp.pipeline.planning.listing import paper_file
from effsharp.pipeline.planning.locator import Locator
from effsharp.pipeline.planning.plan import Plan

PROBLEM = {key: linear_spec()[key] for key in ("data", "model", "loss")}
RUNS = {"methods": {"kfac": {"lr": 0.1, "damping": 1}}, "steps": 2, "seeds": [0]}


@pytest.fixture(scope="module")
def shipped():
    return Plan(read_yaml(REPOSITORY / "config.yaml"))


def manifests(plan):
    """All that the papers' scripts are told."""
    build = Build(plan, Locator(plan, download=None, selection=None))
    theirs = [a for a in build.catalogue.artifacts.values() if a.section != "studies"]
    return [(a.module, build.manifest(a)) for a in theirs]


def test_the_grids_have_the_papers_seed_counts(shipped):
    experiments = shipped.experiments
    counts = {
        name: len(experiments[name]) for name in ("scaling", "mnist", "damping_sweep", "phase")
    }
    assert counts == {"scaling": 6 * 5, "mnist": 4 * 5, "damping_sweep": 20 * 5, "phase": 2 * 15}


def test_the_grids_have_every_experiment_of_the_catalogue(shipped):
    catalogue = Catalogue(shipped)
    assert not shipped.studies
    reads = [r.experiments for r in (*catalogue.artifacts.values(), *catalogue.topics.values())]
    assert {name for names in reads for name in names} <= shipped.experiments.keys()


def test_a_clusters_group_holds_only_runs_that_enter_the_graph_together(shipped):
    numbers = group_numbers(shipped, 20)
    sizes = Counter(numbers.values())
    assert numbers.keys() == shipped.specs.keys()
    assert max(sizes.values()) == 20
    for runs in shipped.experiments.values():
        arrivals = defaultdict(set)
        for run in runs:
            choice = run.candidate and (run.candidate.contest, run.candidate.name)
            arrivals[choice].add(run.spec.name)
            if run.candidate:
                arrivals["evidence"].update(rival.spec.name for rival in run.candidate.evidence)
        for names in arrivals.values():
            assert all(n == sizes[group] for group, n in Counter(map(numbers.get, names)).items())


def test_some_keys_change_a_papers_experiment_or_problem():
    changes = {"problems": {"dln_scaling": {"data": {"features": [3]}}}}
    plan = Plan(changes | {"experiments": {"scaling": {"seeds": [7]}}})
    (run,) = plan.experiments["scaling"]
    assert (run.spec.seed, run.spec.data.features, run.spec.steps) == (7, 3, 50)
    assert not plan.studies


def test_a_study_may_have_any_name_and_changes_nothing_of_the_papers(shipped):
    names = ["regression", "sgn_tuning", "fig4", "table3", "fig12_reduced", "claims", "quick"]
    studies = dict.fromkeys(names, PROBLEM | RUNS) | {"mnist": RUNS | {"problems": "mnist"}}
    plan = Plan({"problems": {"mnist": PROBLEM}, "experiments": studies})
    catalogue = Catalogue(plan)
    assert manifests(plan) == manifests(shipped)
    assert {run.spec.data.name for run in plan.runs(studies)} == {"linear_teacher"}
    assert {a.name for a in catalogue.artifacts_of("studies")} == studies.keys()
    assert not catalogue.topics_of("studies")
    assert catalogue.experiments_of("quick") == ["quick"]
    assert catalogue.artifacts_of("quick")[0].file == "figures/fig4.paper.pdf"
    assert catalogue.claims_table == "paper_tables/claims.paper"


def test_the_papers_take_asdls_steps_and_a_study_does_not():
    plan = Plan({"experiments": {"mine": RUNS | {"problems": "dln_main"}}})
    bounded = defaultdict(set)
    for name, runs in plan.experiments.items():
        for run in runs:
            if run.spec.optimizer.name == "kfac":
                bounded[run.spec.optimizer.bounded].add(name)
    assert bounded[True] == {"mine"}
    assert "mine" not in bounded[False]


def test_the_config_that_version_0_1_stored_still_gives_the_papers_runs(shipped):
    """It had every grid, some in other spellings, and none said `bounded`."""

    def stored(node):
        if not isinstance(node, dict):
            return node
        if node.get("name") == "noise":
            return {k: v for k, v in node.items() if k != "name"} | {"with_s_eff": True}
        return {key: stored(value) for key, value in node.items() if key != "bounded"}

    config = stored(merged(*(read_yaml(paper_file(p, "grids.yaml")) for p in ("sharpness", "sgn"))))
    soap = config["experiments"]["ext_tuning_linear"]["methods"]["soap"]
    soap |= {"name": "second_order", "algorithm": "soap"}
    del soap["weight_decay"]
    config["experiments"]["mine"] = PROBLEM | RUNS
    plan = Plan(config)
    assert plan.studies == ["mine"]
    assert manifests(plan) == manifests(shipped)

    # Trimmed and edited, it still says what the papers run, and what it deletes stays deleted.
    config["experiments"] = {"regression": config["experiments"]["regression"]}
    config["experiments"]["regression"]["methods"] = RUNS["methods"] | {"gd": {"lr": 0.1}}
    config["experiments"]["regression"]["probes"] = {}
    runs = (plan := Plan(config)).experiments["regression"]
    assert not plan.studies
    assert {(run.method, len(run.spec.probes)) for run in runs} == {("kfac", 0), ("gd", 0)}
    assert not runs[0].spec.optimizer.bounded


def test_a_complete_problem_is_the_users_own_wherever_they_name_it(shipped):
    plan = Plan({"problems": {"tanh": PROBLEM}, "experiments": {"edge": {"problems": "tanh"}}})
    assert plan.experiments["edge"][0].spec.data.features == 4
    assert plan.experiments["ext_schedules"][0].spec == shipped.experiments["ext_schedules"][0].spec


def test_every_archived_run_is_in_use_from_any_folder(shipped, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    archive = Archive()
    found = {archive.find(spec) for spec in shipped.specs.values()} - {None}
    assert found == set(map(str, REPOSITORY.glob("results/archive/*/*.json")))
