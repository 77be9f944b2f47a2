"""The plain mixture, in which the densities are taken as exact."""

import numpy as np

from bayesquant.mixture.draws import Draws
from bayesquant.mixture.mode import mixture_mode
from bayesquant.mixture.moments import responsibilities, weighted_moments
from bayesquant.mixture.quadrature import sample_two_classes
from bayesquant.mixture.simplex import sample_simplex, tangent_inverse
from bayesquant.mixture.summary import Summary
from bayesquant.mixture.testset import flatten
from bayesquant.support.types import Array

# A row whose log-likelihood moves by less than this over one posterior sd is replaced by its
# quadratic expansion. All such rows together then shift the mean by under 0.03 sd.
SMALL_INFLUENCE = 0.03


def sample_known(
    densities: Array, weights: Array, prior: Array, n_draws: int, rng: np.random.Generator
) -> Array:
    """Draws (n_draws, K) for the likelihood prod_i (densities_i . q) ** weights_i."""
    if not weights.all():
        densities, weights = densities[weights > 0], weights[weights > 0]
    centre = mixture_mode(densities, weights, pseudo_counts=np.maximum(prior, 0.5), tolerance=1e-3)
    scores = densities / (densities @ centre)[:, None]
    scores -= 1
    curvature = (scores.T * weights) @ scores
    covariance = tangent_inverse(curvature + np.diag(np.minimum(prior, 1) / centre**2))
    exact = np.einsum("ik,ik->i", scores @ covariance, scores) > SMALL_INFLUENCE**2
    rows, row_weights = scores[exact] + 1, weights[exact]
    weights = np.where(exact, 0, weights)
    gradient, precision = weights @ scores, (scores.T * weights) @ scores
    if len(prior) > 2:
        return sample_simplex(
            prior, centre, gradient[None], precision, n_draws, rng, rows=rows, weights=row_weights
        )

    def log_likelihood(share: Array) -> Array:
        points = np.column_stack([1 - share, share])
        offsets = points - centre
        quadratic = offsets @ gradient - ((offsets @ precision) * offsets).sum(axis=1) / 2
        return quadratic + np.log(np.maximum(points @ rows.T, 1e-300)) @ row_weights

    return sample_two_classes(log_likelihood, prior, n_draws, rng)


def sample_plain(
    groups: list[tuple[Array, Array]],
    summary: Summary,
    prior: Array,
    sampler: str,
    n_draws: int,
    rng: np.random.Generator,
) -> Draws:
    """Sample each group's (densities (rows, models, K), weights) alone: exact densities share no error."""
    draws: list[Array] = []
    stats: dict[str, Array] = {}
    for (rows, row_weights), known in zip(groups, summary.known_counts, strict=True):
        if sampler == "nuts":
            from bayesquant.mixture.models import plain_data, plain_model
            from bayesquant.mixture.nuts import sample_nuts

            data = plain_data(rows, row_weights, prior + known)
            variables, stats = sample_nuts(plain_model, data, n_draws, rng, "prevalence")
            draws.append(variables["prevalence"])
        else:
            draws.append(sample_known(*flatten(rows, row_weights), prior + known, n_draws, rng))
    prevalence = np.stack(draws, axis=1)
    name = "nuts" if sampler == "nuts" else "quadrature" if len(prior) == 2 else "slice"
    return Draws(prevalence, summary.test_shares(prevalence, rng), name, stats if len(draws) == 1 else {})


def implied_summary(densities: Array) -> Summary:
    """The summary that exact densities (rows, K) imply, where there are no labelled rows."""
    n_rows, n_classes = densities.shape
    pilot = mixture_mode(densities, pseudo_counts=1.0, tolerance=1e-3)
    memberships = responsibilities(densities, pilot)
    # A trace of one unmistakable row a class gives an absent class a mean.
    padded = np.concatenate([memberships, np.eye(n_classes)])
    mass = np.concatenate([memberships, 1e-3 * np.eye(n_classes)])
    means, covariances = weighted_moments(padded[:, 1:], mass)
    return Summary(
        n_fitted=n_classes - 1,
        cells=[],
        density_error=False,
        class_means=means,
        mean_covariances=np.zeros_like(covariances),
        row_covariances=covariances,
        leaks=np.zeros(n_classes),
        test_means=memberships[:, 1:].mean(axis=0, keepdims=True),
        sizes=np.array([float(n_rows)]),
        known_counts=np.zeros((1, n_classes)),
    )
