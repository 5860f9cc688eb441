"""A checkpoint's page and a run's."""

import itertools
import types
from collections import OrderedDict
from html.parser import HTMLParser

import numpy as np
import pytest
import scipy.linalg
import torch
from support.oracle import Oracle, flat
from support.problems import classifier, train
from torch import nn

import effsharp
from effsharp.monitoring.reports import checkpoint, survey

NAME = '<script>alert("$a$")</script> & é'


class Parsed(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def named():
    model, loss_fn, data = classifier()
    return nn.Sequential(OrderedDict(zip([NAME, "b", "c"], model, strict=True))), loss_fn, data


def test_the_page_has_the_dense_values_and_needs_no_other_file(tmp_path):
    model, loss_fn, data = problem = named()
    train(*problem, optimizer := torch.optim.Adam(model.parameters(), 0.01), 3)
    before = flat(model.parameters()).clone()
    page = effsharp.report(*problem, optimizer)
    assert torch.equal(flat(model.parameters()), before)
    hessian = Oracle(model, loss_fn, data).hessian
    values = np.linalg.eigvalsh(hessian)
    assert [each.value for each in page.top] == pytest.approx(values[::-1][:3], rel=1e-3)
    assert page.bottom[0].value == pytest.approx(values[0], rel=1e-2)
    assert page.trace.value == pytest.approx(values.sum())
    squares = flat(optimizer.state[p]["exp_avg_sq"] for p in model.parameters())
    metric = np.diag(((squares / (1 - 0.999**3)).sqrt() + 1e-8).numpy())
    s_eff = scipy.linalg.eigvalsh(hessian, metric)[-1]
    row = effsharp.stability(*problem, optimizer)
    assert page.s_eff.value == pytest.approx(row["s_eff"], rel=2e-3)
    assert page.s_eff.value / page.threshold == pytest.approx(s_eff * 0.01 / 38, rel=2e-3)
    assert page.preconditioned_density.nodes.max() == pytest.approx(page.s_eff.value, rel=2e-3)
    assert (page.left_out, len(str(page).splitlines())) == ({}, 3)
    page.save(tmp_path / "page.html")
    parsed = Parsed(tmp_path / "page.html")
    assert [link[:15] for link in parsed.links] == ["data:image/png;"] * 3
    assert NAME in parsed.text
    assert "script" not in parsed.tags
    assert page._repr_html_() in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_bottom_next_to_many_zeros_is_not_taken_for_one_of_them():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(20, 16), nn.Tanh(), nn.Linear(16, 3)).double()
    problem = model, nn.CrossEntropyLoss(), (torch.rand(12, 20).double(), torch.randint(3, (12,)))
    train(*problem, torch.optim.Adam(model.parameters(), 0.05), 60)
    least = np.linalg.eigvalsh(Oracle(*problem).hessian)[0]
    assert effsharp.report(*problem).bottom[0].value == pytest.approx(least, rel=0.02)


@pytest.mark.parametrize("budget", [1, 60, 150])
def test_what_does_not_fit_the_budget_is_left_out_and_named(budget, monkeypatch, tmp_path):
    """On a clock that ticks whenever it is read."""
    ticks = itertools.count()
    for module in (checkpoint, survey):
        monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: next(ticks)))
    page = effsharp.report(*classifier(), budget=budget)
    assert next(ticks) < budget + 30
    parts = {"trace": page.trace, "landscape": page.landscape, "top eigenvalues": page.top}
    parts |= {"bottom eigenvalue": page.bottom, "spectral density of H": page.density}
    assert {k for k, v in parts.items() if v is None} == page.left_out.keys() & parts.keys()
    assert page.left_out
    assert (page.top is None) == (budget == 1)
    page.save(tmp_path / "page.html")
    assert all(part in Parsed(tmp_path / "page.html").text for part in page.left_out)


@pytest.mark.parametrize(
    ("kind", "cause"), [(torch.optim.Adam, "before its first step"), (torch.optim.LBFGS, "LBFGS")]
)
def test_an_optimizer_without_a_known_preconditioner_costs_only_its_own_parts(kind, cause):
    model, *rest = classifier()
    page = effsharp.report(model, *rest, kind(model.parameters()))
    assert [*page.left_out] == ["effective sharpness", "spectral density of P⁻¹H"]
    assert all(cause in reason for reason in page.left_out.values())


@pytest.mark.parametrize(("factor", "words"), [(0.5, "50% of the limit"), (3, "3.0 times the")])
def test_the_opening_places_the_rate_against_the_limit(factor, words):
    model, *rest = problem = classifier()
    rate = factor * 2 / np.linalg.eigvalsh(Oracle(*problem).hessian)[-1]
    assert words in str(effsharp.report(model, *rest, torch.optim.SGD(model.parameters(), rate)))


def test_a_monitor_saves_its_run_also_after_a_resume(tmp_path):
    model, *_ = problem = named()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    with effsharp.Monitor(*problem, optimizer, every=3) as monitor:
        assert "nothing yet" in repr(monitor.report())
        train(*problem, optimizer, 7)
    resumed = effsharp.Monitor(*problem, optimizer)
    resumed.load_state_dict(monitor.state_dict())
    assert resumed.shares == monitor.shares != {}
    resumed.report().save(tmp_path / "run.html")
    parsed = Parsed(tmp_path / "run.html")
    assert "At step 6 the run is healthy" in parsed.text
    assert NAME in parsed.text
    assert "script" not in parsed.tags
