"""The one real build of `make test`: the target `quick`, and a study with a paper's names."""

import pytest
from support.project import Project

pytestmark = pytest.mark.xdist_group("quick")
STUDY = {"problems": "digits", "methods": {"gd": {"lr": 0.1}}, "steps": 2, "seeds": [0]}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("quick"))
    project.configure({"experiments": {"table5": STUDY, "bound_trace": STUDY}})
    project.snakemake("quick", "paper_tables/table5.md", "figures/bound_trace.pdf")
    return project


def test_figure_4_has_the_papers_values_and_its_claims_their_verdicts(built):
    s_eff = built.csv("figures/fig4.csv").set_index("step").loc[[0, 50, 100], "s_eff"]
    assert s_eff.tolist() == pytest.approx([902.42, 258.48, 1079.76], rel=1e-4)
    verdicts = built.csv("paper_tables/claims.csv").set_index("id")["verdict"]
    assert verdicts[["trace_s_eff", "trace_conditioning"]].tolist() == ["reproduced", "differs"]


def test_a_study_keeps_its_name_and_the_papers_table_gives_way(built):
    assert built.csv("paper_tables/table5.csv")["method"].tolist() == ["gd"]
    assert set(built.csv("figures/bound_trace.csv")["step"]) == {0, 1, 2}
    assert built.csv("paper_tables/table5.paper.csv")["width"].tolist() == [2, 3, 4]


def test_one_targets_verdicts_do_not_pass_for_the_whole_table(built):
    assert "results/claims/sgn.csv" in built.stale("paper_tables/claims.csv")


def test_a_dry_run_changes_no_file(built):
    def state():
        return {path: path.stat().st_mtime_ns for path in built.root.glob("results/**/*")}

    (built.root / "paper_tables/claims.md").unlink()
    before = state()
    assert built.stale("quick") == {"results/claims/bounds.refilled"}
    assert state() == before
