"""What test rows of known class say about all groups at once."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import block_diag

from bayesquant.mixture.summary import Summary, square_root
from bayesquant.support.types import Array

if TYPE_CHECKING:
    from bayesquant.mixture.routes import Evidence

MOST_ERRORS = 1000  # class means' coordinates; beyond it the update costs too much, and intervals stay wider


def error_update(summary: Summary, errors: Array, rng: np.random.Generator) -> Array:
    """What to add to draws (S, K, D) of the class means' error, once the rows of known class are heeded.

    A group's known rows and its other rows estimate one prevalence, so the gap between them measures
    the error that all groups share. Matheron's rule conditions each draw on those gaps.
    """
    fitted, known, width = summary.fitted, summary.known_counts.sum(axis=1), errors[0].size
    seen = (known > 0) & (summary.sizes >= 1)
    if not seen.any() or width > MOST_ERRORS:
        return np.zeros_like(errors)
    shares = summary.rough_moments(np.ones(summary.n_classes))[0]
    inflation = 1 + summary.sizes[seen] / known[seen]
    noise = fitted.test_noise(shares)[seen] + fitted.share_noise(shares)[seen] * inflation[:, None, None]
    gaps = fitted.test_means[seen] - (summary.known_counts[seen] / known[seen, None]) @ fitted.class_means
    precisions, shares = np.linalg.inv(noise), shares[seen]
    information = np.einsum("gk,gl,gde->kdle", shares, shares, precisions, optimize=True).reshape(
        width, width
    )
    pull = (shares.T @ np.matvec(precisions, gaps)).ravel()

    flat, covariance = errors.reshape(-1, width), block_diag(*fitted.mean_covariances)
    surprise = pull - flat @ information - rng.standard_normal(flat.shape) @ square_root(information)
    remaining = np.linalg.solve(np.eye(width) + covariance @ information, covariance)
    return (surprise @ remaining).reshape(errors.shape)


def total_evidence(evidence: "Evidence", weights: Array) -> "Evidence":
    """The groups as one test set, whose known rows stay known if every group that counts has some."""
    counted = weights > 0
    counts = evidence.known_counts[counted]
    known = counts.sum(axis=1)
    if not known.all():
        return evidence.combined(weights)
    shares, size = (weights[counted] / known) @ counts, 1 / (weights[counted] ** 2 / known).sum()
    others = replace(evidence, known_counts=np.zeros_like(evidence.known_counts)).combined(weights)
    return replace(others, known_counts=size * shares[None])
