"""Summaries and paired tests. A diverged run enters them with an infinite loss."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats


def mean_and_sd(values: ArrayLike) -> tuple[float, float]:
    """The mean and the population standard deviation (divisor n)."""
    sample = np.asarray(values, dtype=float)
    with np.errstate(invalid="ignore", over="ignore"):
        return float(sample.mean()), float(sample.std())


def quartiles(values: ArrayLike) -> tuple[float, float, float]:
    """The lower quartile, median and upper quartile, by linear interpolation."""
    sample = np.asarray(values, dtype=float)
    levels = [0.25, 0.5, 0.75]
    # NumPy interpolates towards infinity as NaN, even with a weight of zero.
    interpolated = np.quantile(np.minimum(sample, np.finfo(float).max), levels)
    infinite = np.isinf(np.quantile(sample, levels, method="higher"))
    lower, median, upper = np.where(infinite, np.inf, interpolated).tolist()
    return lower, median, upper


def log_slope(frame: pd.DataFrame, x: str, y: str) -> float:
    """The least-squares slope of the mean of y against x on log axes; NaN if there is none."""
    means = frame.groupby(x)[y].mean()
    if len(means) < 2 or not (means > 0).all():
        return np.nan
    return float(np.polyfit(np.log(means.index.to_numpy(float)), np.log(means), 1)[0])


def cohens_d(sample: ArrayLike, reference: ArrayLike) -> float:
    """(mean − reference mean)/s, with s² the pooled sample variance (divisors n − 1)."""
    a, b = np.asarray(sample, dtype=float), np.asarray(reference, dtype=float)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        squares = np.square(a - a.mean()).sum() + np.square(b - b.mean()).sum()
        return float((a.mean() - b.mean()) / np.sqrt(squares / (len(a) + len(b) - 2)))


def wilcoxon_p(sample: ArrayLike, reference: ArrayLike) -> float:
    """The exact two-sided p of the signed-rank test. With n pairs it is at least 2/2ⁿ."""
    a, b = np.asarray(sample, dtype=float), np.asarray(reference, dtype=float)
    differences = a[a != b] - b[a != b]
    return float(stats.wilcoxon(differences, method="exact").pvalue) if len(differences) else 1.0


def holm(p_values: ArrayLike) -> np.ndarray:
    """Of m p-values, the i-th smallest becomes min(1, max over j ≤ i of (m − j + 1)·p₍ⱼ₎)."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def paired_t_p(sample: ArrayLike, reference: ArrayLike) -> float:
    """The two-sided p of the paired t-test; NaN for a single pair."""
    return float(stats.ttest_rel(sample, reference).pvalue) if np.size(sample) > 1 else np.nan
