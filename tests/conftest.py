from pathlib import Path

import pytest
import torch
from hypothesis import settings

from effsharp.pipeline.planning.listing import Listing

LIBRARY = ("curvature", "optim", "monitoring")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """An unconverged solve, or a monitor that stops, fails a test that does not expect it."""
    for item in items:
        if item.path.relative_to(Path(__file__).parent).parts[0] in LIBRARY:
            item.add_marker(pytest.mark.filterwarnings("error::effsharp.ConvergenceWarning"))
        item.add_marker(pytest.mark.filterwarnings("error:effsharp's monitor has stopped"))


@pytest.fixture(autouse=True)
def one_thread_and_one_seed():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture
def without_papers(monkeypatch):
    """Plan a config's own studies alone, which saves a second each time."""
    empty = Listing(papers={}, sections={}, quick=[], from_config=[])
    monkeypatch.setattr("effsharp.pipeline.planning.plan.read_listing", lambda: empty)


@pytest.fixture
def iterative_solves(monkeypatch):
    """Treat every Fisher as too large to factorise."""
    monkeypatch.setattr("effsharp.curvature.preconditioners.choice.MAX_EXACT_RANK", 0)


@pytest.fixture
def small_basis(monkeypatch):
    """Give Lanczos the few vectors that it has on the largest models, so that it restarts."""
    monkeypatch.setattr("effsharp.curvature.solvers.krylov.BASIS_BYTES", 0)
