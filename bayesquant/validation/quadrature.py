"""Quadrature rules for known class densities, as each class's probability of each point."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from bayesquant.support.types import Array

TAILS = 0.01 * 0.5 ** np.arange(1, 50)
MOST_PANELS, MOST_POINTS = 20_000, 2_000_000
SOBOL_POINTS = 2**17  # over all classes


def _checked(masses: Array) -> Array:
    totals = masses.sum(axis=0)
    if not np.allclose(totals, 1, rtol=0, atol=1e-5):
        raise ValueError(f"The densities could not be integrated: their totals came to {totals.tolist()}.")
    return masses


def _panel_masses(distributions: Sequence[Any], edges: Array, points: Array, weights: Array) -> Array:
    """A rule for [-1, 1] applied to each panel: shape (panels, points, K)."""
    half = np.diff(edges)[:, None] / 2
    x = edges[:-1, None] + half * (1 + points)
    with np.errstate(all="ignore"):
        densities = np.stack([distribution.pdf(x) for distribution in distributions], axis=-1)
    # A point can round onto a pole at the end of the support.
    return np.nan_to_num(densities, nan=0, posinf=0) * (half * weights)[..., None]


def _lobatto(order: int) -> tuple[Array, Array]:
    """A rule that includes a panel's ends, and so sees a jump however near to them it is."""
    legendre = np.polynomial.Legendre.basis(order - 1)
    points = np.array([-1, *legendre.deriv().roots().real, 1])
    return points, 2 / (order * (order - 1) * legendre(points) ** 2)


def continuous_masses(distributions: Sequence[Any]) -> Array:
    """Panels between all classes' quantiles, halved wherever a density has a kink or a jump."""
    body = np.linspace(0, 1, 101)
    with np.errstate(all="ignore"):
        marks = np.concatenate([[*d.ppf(body), *d.ppf(TAILS), *d.isf(TAILS)] for d in distributions])
    edges = np.unique(marks[np.isfinite(marks)])
    rules = np.polynomial.legendre.leggauss(12), _lobatto(7)
    for _ in range(40):
        fine, coarse = (_panel_masses(distributions, edges, *rule) for rule in rules)
        rough = np.abs(fine.sum(axis=1) - coarse.sum(axis=1)).max(axis=1) > 1e-13
        if not rough.any() or len(edges) > MOST_PANELS:
            break
        edges = np.union1d(edges, (edges[:-1] + np.diff(edges) / 2)[rough])
    return _checked(fine.reshape(-1, len(distributions)))


def discrete_masses(distributions: Sequence[Any]) -> Array:
    ends = np.array([d.ppf([1e-15, 1 - 1e-15]) for d in distributions])
    if not np.diff(ends).sum() < MOST_POINTS:
        raise ValueError(f"The distributions take more than {MOST_POINTS:,} values, too many to sum over.")
    values = np.unique(np.concatenate([np.arange(low, high + 1) for low, high in ends]))
    return _checked(np.column_stack([d.pmf(values) for d in distributions]))


def sobol_tolerance(n_classes: int) -> float:
    """About the relative error of `gaussian_masses`, judged against a rule with eight times the points."""
    return min(5e-5 * n_classes**2, 0.2)


def gaussian_masses(means: Array) -> Array:
    """Sobol points about each of the means (K, D) of unit normals, shared among the classes by density."""
    n_classes, n_dimensions = means.shape
    power = int(np.log2(SOBOL_POINTS / n_classes))
    offsets = ndtri(qmc.Sobol(n_dimensions, rng=0).random_base2(power) + 2.0**-31)
    points = (means[:, None] + offsets).reshape(-1, n_dimensions)
    return softmax(points @ means.T - (means**2).sum(axis=1) / 2, axis=1)
