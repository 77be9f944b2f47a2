"""Class means and covariances of a statistic, from labelled rows that may be few."""

from dataclasses import dataclass

import numpy as np

from bayesquant.support.types import Array

IMPLIED_WORTH = 20.0  # labelled rows' worth of belief in the covariance that the densities imply
LEAK_TWO, LEAK_MANY = 1.0, 0.5  # imagined mislabelled rows in each class, with two classes and with more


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


def class_moments(labelled: Array, labels: Array, values: Array, memberships: Array) -> Moments:
    """Moments of the statistic `labelled`, steadied by what the densities imply for all rows' `values`."""
    n_classes = memberships.shape[1]
    counts = np.bincount(labels, minlength=n_classes).astype(float)
    means, sample = weighted_moments(labelled, np.eye(n_classes)[labels])
    implied = weighted_moments(values, memberships)[1]
    m = counts[:, None, None]
    covariances = (m * sample + IMPLIED_WORTH * implied) / (m - 1 + IMPLIED_WORTH)

    # No labelled row can show a tail rarer than 1 in m, so each class is given an imagined row of another.
    if n_classes == 2:
        leaks = LEAK_TWO * (means[::-1] - means) / (counts[:, None] + 2)
        tail = leaks[:, :, None] * leaks[:, None, :]
        return Moments(means + leaks, covariances + m * tail, covariances / m + tail, leaks)
    offsets = means - means.mean(axis=0)
    overall = covariances.mean(axis=0) + offsets.T @ offsets / n_classes
    covariances += LEAK_MANY * (overall + offsets[:, :, None] * offsets[:, None, :]) / m
    return Moments(means, covariances, covariances / m, np.zeros_like(means))
