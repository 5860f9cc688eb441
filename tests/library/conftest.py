from pathlib import Path

import pytest
import torch


def pytest_collection_modifyitems(items):
    """A solve that fails to converge fails its test, unless the test expects the warning."""
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.filterwarnings("error::effsharp.ConvergenceWarning"))


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture
def iterative_solves(monkeypatch):
    """Treat every Fisher as too large to factorise."""
    monkeypatch.setattr("effsharp.curvature.catalogue.MAX_EXACT_RANK", 0)


@pytest.fixture
def small_basis(monkeypatch):
    """Give Lanczos the few vectors that it has on the largest models, so that it restarts."""
    monkeypatch.setattr("effsharp.curvature.krylov.BASIS_BYTES", 0)
