"""Sampling the summary form: first the test set's own class shares, then the population's given those."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from bayesquant.mixture.draws import Draws, dirichlet_draws, draw_count
from bayesquant.mixture.quadrature import sample_two_classes
from bayesquant.mixture.simplex import sample_simplex
from bayesquant.mixture.summary import Summary
from bayesquant.support.types import Array


@dataclass(frozen=True)
class SharePrior:
    """A continuous stand-in for the Dirichlet-multinomial prior on the test set's class counts N.

    The padded shares (N + prior / 2) / (n + sum(prior) / 2) are Dirichlet. The padding is a continuity
    correction, which keeps an absent class's count of zero inside the range. Means and variances
    match the true prior's for any n.
    """

    prior: Array
    size: float

    @property
    def padded_size(self) -> float:
        return self.size + self.prior.sum() / 2

    @property
    def concentrations(self) -> Array:
        total = self.prior.sum()
        factor = 1 + total * (total + 1) / (4 * self.size * (self.size + total))
        return self.prior * (factor if factor > 1.01 else 1)  # an exactly flat prior samples faster

    def shares(self, padded: Array) -> Array:
        return (self.padded_size * padded - self.prior / 2) / self.size

    def padded(self, shares: Array) -> Array:
        return (self.size * shares + self.prior / 2) / self.padded_size

    def prevalence(self, padded: Array, rng: np.random.Generator) -> Array:
        return dirichlet_draws(self.prior / 2 + self.padded_size * padded, rng)


def _log_leaky_normal(x: Array, variance: Array, up: Array, down: Array) -> Array:
    """Log density of a normal plus one centred exponential (sd `up`) minus another (sd `down`)."""
    sd = np.sqrt(variance)
    up, down = np.maximum(up, 1e-3 * sd), np.maximum(down, 1e-3 * sd)
    x = x + up - down
    upper, lower = (
        variance / (2 * scale**2) - y / scale + log_ndtr(y / sd - sd / scale)
        for y, scale in ((x, up), (-x, down))
    )
    return np.logaddexp(upper, lower) - np.log(up + down)


def _two_class_log_likelihood(fitted: Summary, shares: Array) -> Array:
    present = np.clip(shares, 0, 1)
    up, down = (present * fitted.leaks).T
    variance = (fitted.test_noise(present) + fitted.labelled_noise(present**2))[:, 0, 0] - up**2 - down**2
    return _log_leaky_normal(fitted.test_means[0, 0] - shares @ fitted.class_means[:, 0], variance, up, down)


def _sample_normal(
    prior: SharePrior,
    class_means: Array,
    observed: Array,
    noise: Array,
    near: Array,
    n_draws: int,
    rng: np.random.Generator,
    sweeps: int = 1,
) -> Array:
    """Padded shares, where each row of `observed` is Normal(shares @ class_means, noise)."""
    start = prior.padded(near)
    slopes = class_means * (prior.padded_size / prior.size)
    slopes = slopes - slopes.mean(axis=0)  # the same on the simplex, and better conditioned
    weighted = np.linalg.solve(noise, slopes.T)
    gradients = (observed - near @ class_means) @ weighted
    return sample_simplex(
        prior.concentrations, start, gradients, slopes @ weighted, n_draws, rng, sweeps=sweeps
    )


def sample_padded_shares(summary: Summary, prior: Array, n_draws: int, rng: np.random.Generator) -> Array:
    """The fast route for one test set. With more than two classes the covariance is held fixed."""
    fitted, share_prior = summary.fitted, SharePrior(prior + summary.known_counts[0], summary.sizes[0])
    if summary.n_classes == 2:
        return sample_two_classes(
            lambda x: _two_class_log_likelihood(fitted, share_prior.shares(np.column_stack([1 - x, x]))),
            share_prior.concentrations,
            n_draws,
            rng,
        )
    mean, square = summary.rough_moments(prior)
    noise = (fitted.test_noise(mean) + fitted.labelled_noise(square))[0]
    return _sample_normal(share_prior, fitted.class_means, fitted.test_means, noise, mean[0], n_draws, rng)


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
        padded = _sample_normal(
            share_prior, fitted.class_means, observed, own_noise[g], mean[g], n_draws, rng, int(sweeps[g])
        )
        prevalence[g], shares[g] = share_prior.prevalence(padded, rng), share_prior.shares(padded)
    return prevalence.swapaxes(0, 1), summary.with_known_rows(shares.swapaxes(0, 1))
