import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from effsharp.pipeline.reporting.statistics import (
    cohens_d,
    mean_and_sd,
    paired_t_p,
    quartiles,
    wilcoxon_p,
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.integers(-99, 99).filter(bool), min_size=2, max_size=8, unique_by=abs))
def test_wilcoxon_counts_every_pattern_of_signs(differences):
    ranks = np.argsort(np.argsort(np.abs(differences))) + 1
    observed = abs(ranks @ np.sign(differences))
    patterns = itertools.product([-1, 1], repeat=len(ranks))
    expected = np.mean([abs(ranks @ signs) >= observed for signs in patterns])
    assert wilcoxon_p(differences, np.zeros(len(ranks))) == pytest.approx(expected)


def test_values_worked_by_hand():
    assert mean_and_sd([1, 3]) == (2, 1)
    assert quartiles([1, 2, 3, 8]) == (1.75, 2.5, 4.25)
    assert cohens_d([1, 3], [4, 10]) == pytest.approx(-5 / math.sqrt(10))
    # Differences 1 and 3 give t = 2 on one degree of freedom, where t is Cauchy.
    assert paired_t_p([1, 4], [0, 1]) == pytest.approx(1 - 2 * math.atan(2) / math.pi)


def test_a_diverged_run_counts_as_the_worst():
    assert quartiles([1, 2, 3, math.inf, math.inf]) == (2, 3, math.inf)
    assert mean_and_sd([1, math.inf])[0] == math.inf
    assert wilcoxon_p([math.inf, 2, 3, math.inf], [1, 1, 1, math.inf]) == 2 / 2**3
