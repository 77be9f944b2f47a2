"""Sampling the summary form: first the test set's own class shares, then the population's given those."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr

from bayesquant.mixture.draws import dirichlet_draws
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


def sample_normal(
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
    return sample_normal(share_prior, fitted.class_means, fitted.test_means, noise, mean[0], n_draws, rng)
