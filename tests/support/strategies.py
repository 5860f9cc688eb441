"""Seeded random problems for the property tests of the bounds."""

from hypothesis import settings
from hypothesis import strategies as st
from support.problems import classifier, regressor

FISHERS = ["empirical_fisher", "gauss_newton"]
SLACK = 1 + 1e-7

seeded = settings(max_examples=20, derandomize=True, deadline=None, database=None)
problems = st.builds(
    lambda make, examples, seed: make(examples, seed),
    st.sampled_from([classifier, regressor]),
    st.integers(1, 40),
    st.integers(0, 10**6),
)
dampings = st.sampled_from([1e-4, 1e-2, 1.0, 30.0])
