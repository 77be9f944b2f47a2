"""Sampling the summary form for one test set or many groups, which share the densities' error."""

import numpy as np

from bayesquant.mixture.draws import Draws, draw_count
from bayesquant.mixture.known_rows import error_update
from bayesquant.mixture.shares import SharePrior, sample_normal, sample_padded_shares
from bayesquant.mixture.summary import Summary
from bayesquant.support.types import Array


def sample_summary(summary: Summary, prior: Array, sampler: str, rng: np.random.Generator) -> Draws:
    n_draws = draw_count(summary.n_groups, summary.n_classes)
    whole = summary.whole
    share_prior = SharePrior(prior + whole.known_counts[0], whole.sizes[0])
    stats: dict[str, Array] = {}
    if sampler == "nuts":
        from bayesquant.mixture.models import summary_data, summary_model
        from bayesquant.mixture.nuts import sample_nuts

        variables, stats = sample_nuts(
            summary_model, summary_data(whole, prior), n_draws, rng, "padded_share"
        )
        padded = variables["padded_share"]
    else:
        padded, sampler = sample_padded_shares(whole, prior, n_draws, rng), "summary"
    if summary.n_groups > 1:
        return Draws(
            *_follow_shared_error(summary, whole, share_prior.shares(padded), prior, rng), sampler, stats
        )
    test_share = summary.with_known_rows(share_prior.shares(padded)[:, None])
    return Draws(share_prior.prevalence(padded, rng)[:, None], test_share, sampler, stats)


def _follow_shared_error(
    summary: Summary, whole: Summary, whole_shares: Array, prior: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw the densities' error given all groups as one test set, then each group given that error.

    In a single joint model, each group's prior would vote on the error: a thousand groups with a
    rare class would drag it until none of them lay near zero. Here the prior votes once.
    """
    fitted, n_draws = summary.fitted, len(whole_shares)
    errors = whole.fitted.mean_errors(whole_shares, np.sqrt((whole_shares**2).mean(axis=0)), rng)
    errors += error_update(summary, errors, rng)
    errors = np.ascontiguousarray(errors.swapaxes(0, 1)).reshape(summary.n_classes, -1)
    mean, square = summary.rough_moments(prior)
    own_noise = fitted.test_noise(mean)
    # The further the shared error moves a group between draws, the longer it takes to follow.
    reach = (
        np.linalg.solve(own_noise, fitted.labelled_noise(square)).trace(axis1=1, axis2=2) / summary.n_fitted
    )
    sweeps = 1 + np.ceil(2 * np.log2(1 + reach)).astype(int)

    prevalence, shares = np.empty((2, summary.n_groups, n_draws, summary.n_classes))
    for g in range(summary.n_groups):
        share_prior = SharePrior(prior + summary.known_counts[g], summary.sizes[g])
        observed = fitted.test_means[g] - (np.sqrt(square[g]) @ errors).reshape(n_draws, -1)
        padded = sample_normal(
            share_prior, fitted.class_means, observed, own_noise[g], mean[g], n_draws, rng, int(sweeps[g])
        )
        prevalence[g], shares[g] = share_prior.prevalence(padded, rng), share_prior.shares(padded)
    return prevalence.swapaxes(0, 1), summary.with_known_rows(shares.swapaxes(0, 1))
