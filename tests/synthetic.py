"""Gaussian classes whose densities are known, and comparisons in Monte Carlo errors."""

import numpy as np
from arviz_stats.base import array_stats
from scipy.special import softmax

from bayesquant import BayesianQuantifier


def features(n, prevalence, rng, separation=2.0):
    """Rows and labels. Class k is a unit normal, shifted along axis k."""
    k = len(prevalence)
    labels = rng.choice(k, n, p=prevalence)
    labels[: min(2 * k, n // 10)] = np.resize(np.flatnonzero(prevalence), min(2 * k, n // 10))
    return rng.normal(size=(n, k)) + separation * np.eye(k)[labels], labels


def scores(n, prevalence, rng, separation=2.0):
    """The Bayes classifier's probabilities at equal prevalence, and labels."""
    X, labels = features(n, prevalence, rng, separation)
    return softmax(separation * X, axis=1), labels


def fitted(n_classes, rng, n=600, separation=2.0, **settings):
    X, y = scores(n, np.full(n_classes, 1 / n_classes), rng, separation)
    return BayesianQuantifier("precomputed", **{"random_state": 0} | settings).fit(X, y)


def covers(posterior, truth, level=0.99):
    lower, upper = posterior.interval(level).to_numpy().T
    return bool(np.all((lower <= truth) & (truth <= upper)))


def _moments_and_errors(draws):
    values = np.concatenate([draws, (draws - draws.mean(axis=0)) ** 2], axis=1)
    chains = values.reshape(4, -1, values.shape[1])
    return values.mean(axis=0), array_stats.mcse(chains, chain_axis=0, draw_axis=1, method="mean")


def monte_carlo_distance(draws, other):
    """The largest gap in any class's mean or variance, in Monte Carlo errors.

    `other` is more draws, or exact (means, variances).
    """
    ours, error = _moments_and_errors(draws)
    theirs, their_error = (
        (np.concatenate(other), 0) if isinstance(other, tuple) else _moments_and_errors(other)
    )
    return np.max(np.abs(ours - theirs) / np.hypot(error, their_error))


def weighted_moments(points, log_weights):
    weights = softmax(log_weights)
    mean = weights @ points
    return mean, weights @ (points - mean) ** 2
