"""Class means and covariances of a statistic, from labelled rows that may be few."""

from dataclasses import dataclass

import numpy as np

from bayesquant.support.types import Array

IMPLIED_WORTH = 40.0  # labelled rows' worth of belief in the covariance that the densities imply
# Imagined mislabelled rows in each class. With two, more as one grows rare and all hangs on the other's tail.
LEAK_TWO, LEAK_MANY = (0.65, 1.0), 0.25


@dataclass(frozen=True)
class Moments:
    means: Array  # (K, D)
    covariances: Array  # (K, D, D), of one row
    mean_covariances: Array  # (K, D, D), of the means' error
    leaks: Array  # (K, D): the sd of the exponential part of that error


def responsibilities(ratios: Array, prevalence: Array) -> Array:
    """Class probabilities under the given prevalence, over the last axis."""
    weighted = ratios * prevalence
    weighted /= weighted.sum(axis=-1, keepdims=True)
    return weighted


def weighted_moments(values: Array, memberships: Array) -> tuple[Array, Array]:
    """Each class's mean and covariance, where row i counts memberships[i, k] towards class k."""
    totals = memberships.sum(axis=0)
    means = memberships.T @ values / totals[:, None]
    covariances = np.empty((*means.shape, means.shape[1]))
    values = np.ascontiguousarray(values)
    for k, membership in enumerate(np.ascontiguousarray(memberships.T)):
        rows = np.flatnonzero(membership > 1e-3 * totals[k] / len(values))  # the rest hold under 0.1%
        centred = values[rows]
        centred -= means[k]
        centred *= np.sqrt(membership[rows] / totals[k])[:, None]
        covariances[k] = centred.T @ centred
    return means, covariances


def class_moments(labelled: Array, labels: Array, values: Array, memberships: Array) -> tuple[Array, Array]:
    """Class means and covariances of `labelled`; what the densities imply of `values` steadies the latter."""
    n_classes = memberships.shape[1]
    m = np.bincount(labels, minlength=n_classes)[:, None, None]
    means, sample = weighted_moments(labelled, np.eye(n_classes)[labels])
    implied = weighted_moments(values, memberships)[1]
    return means, (m * sample + IMPLIED_WORTH * implied) / (m - 1 + IMPLIED_WORTH)


def with_unseen_tails(
    means: Array, covariances: Array, counts: Array, pilot: Array, error_scale: float = 1.0
) -> Moments:
    """m labelled rows show no tail rarer than 1 in m, so each class gets an imagined part-row of another."""
    m = counts[:, None, None]
    errors = error_scale * covariances / m
    if len(counts) == 2:
        imagined = np.interp((pilot[1] - pilot[0]) ** 2, (0, 1), LEAK_TWO)
        # The imagined row may lie anywhere in the other class, not only at its mean.
        squared_gap = max((means[1, 0] - means[0, 0]) ** 2, 1e-300)
        reach = np.minimum(np.sqrt(1 + covariances[::-1, 0, 0] / squared_gap), 3)
        leaks = (imagined * reach / (counts + 2))[:, None] * (means[::-1] - means)
        tail = leaks[:, :, None] * leaks[:, None, :]
        return Moments(means + leaks, covariances + m * tail, errors + tail, leaks)
    offsets = means - means.mean(axis=0)
    overall = covariances.mean(axis=0) + offsets.T @ offsets / len(counts)
    tail = LEAK_MANY * error_scale * (overall + offsets[:, :, None] * offsets[:, None, :]) / m**2
    return Moments(means, covariances + m * tail, errors + tail, np.zeros_like(means))
