"""Finding the cheapest numbers of test rows and labels that give an interval of a target width."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq

from bayesquant.densities.discrete import DiscreteOutputs
from bayesquant.quantifier import BayesianQuantifier
from bayesquant.support.types import Array
from bayesquant.support.warnings import BayesquantWarning
from bayesquant.validation.widths import Forecast, Noise

REHEARSED_ROWS = 20_000  # beyond this many, a design is rehearsed in miniature
REHEARSAL_ERROR = 0.02  # the relative Monte Carlo error of a rehearsed width
MOST_CLASSES_APART = 20  # more than this share one correction, from a single rehearsal


@dataclass(frozen=True)
class Room:
    """The range of designs that an option may choose from."""

    n: int
    most_n: int
    counts: Array
    more_labels: int

    def design(self, pull: Array, scale: float) -> tuple[float, Array]:
        """Test rows and labels in the proportions `pull`, as far as the room allows."""
        n, counts = np.clip(scale * pull[0], self.n, self.most_n), np.maximum(scale * pull[1:], self.counts)
        extra = counts - self.counts
        return n, self.counts + extra * min(1, self.more_labels / max(extra.sum(), 1e-300))


@dataclass(frozen=True)
class Design:
    n: int
    counts: Array
    widths: Array
    corrections: Array  # the quantifier's own widths over the theory's


@dataclass(frozen=True)
class Planner:
    """Theory proposes a design, and the quantifier itself, run on resampled held-out scores, corrects it."""

    forecast: Forecast
    targets: Array  # by class; infinite for those that do not matter
    label_cost: float

    def best(self, room: Room) -> Design:
        corrections = np.ones(len(self.targets))
        n, counts = self._solve(room, self.targets)
        for _ in range(3 if len(counts) <= MOST_CLASSES_APART else 1):
            previous, corrections = corrections, self._rehearse(n, counts)
            last_n, last_counts = n, counts
            n, counts = self._solve(room, self.targets / corrections)
            is_settled = np.allclose(corrections, previous, rtol=2 * REHEARSAL_ERROR)
            if is_settled or np.allclose([n, *counts], [last_n, *last_counts], rtol=0.25):
                break
        return Design(n, counts, np.minimum(self.forecast.widths(n, counts) * corrections, 1), corrections)

    def _allowed_variance(self, k: int, width: float) -> float:
        if self.forecast.width(k, np.inf) <= width:
            return np.inf
        return np.exp(2 * brentq(lambda x: self.forecast.width(k, np.exp(x)) - width, -25, 7, xtol=1e-4))

    def _solve(self, room: Room, widths: Array) -> tuple[int, Array]:
        allowed = np.array([self._allowed_variance(k, width) for k, width in enumerate(widths)])
        if np.isinf(allowed).all():
            return room.n, room.counts
        n, counts = float(np.clip(1000, room.n, room.most_n)), room.counts
        for _ in range(4):  # the best statistic depends on the design, though not much
            n, counts = self._cheapest(self.forecast.noise(n, counts), counts, allowed, room)
        return int(np.ceil(n)), np.ceil(counts - 1e-6).astype(np.int64)

    def _cheapest(self, noise: Noise, near: Array, allowed: Array, room: Room) -> tuple[float, Array]:
        """Neyman's allocation, for a sum of the classes' variances whose weights seek out the worst."""
        terms, weights = noise.terms(near) / allowed, np.ones(len(allowed))
        terms[0] *= self.label_cost

        def excess(log_scale: float, pull: Array) -> float:
            return (noise.variance(*room.design(pull, np.exp(log_scale))) / allowed).max() - 1

        for _ in range(1 if len(allowed) == 2 else 20):
            pull = np.sqrt(terms @ weights)
            low, high = np.log([1e-3 / pull.max(), 1e13 / pull.min()])
            if excess(low, pull) <= 0:
                return room.n, room.counts
            log_scale = high if excess(high, pull) > 0 else brentq(excess, low, high, (pull,), xtol=1e-6)
            design = room.design(pull, np.exp(log_scale))
            weights *= noise.variance(*design) / allowed
            weights /= weights.max()
        return design

    def _rehearse(self, n: int, counts: Array) -> Array:
        """By class, the mean width that the quantifier gives over the width that theory expects."""
        densities, forecast = self.forecast.densities, self.forecast
        scores, labels = densities.labelled_scores, densities.labels
        if isinstance(densities.scorer, DiscreteOutputs):
            scores = np.unique(scores, axis=0, return_inverse=True)[1].ravel()
        members = [np.flatnonzero(labels == k) for k in range(len(counts))]
        n, rng = min(n, REHEARSED_ROWS), np.random.default_rng(0)
        shrunk = counts * min(1, REHEARSED_ROWS / counts.sum())
        counts = np.maximum(shrunk, np.minimum(counts, 100)).astype(int)
        rows = np.concatenate(
            [np.resize(rng.permutation(own), m) for own, m in zip(members, counts, strict=True)]
        )
        stand_in = BayesianQuantifier("precomputed", prior=forecast.prior, random_state=0)
        stand_in.fit(scores[rows], labels[rows])

        if forecast.is_cross_fitted:
            scores = np.stack([scores] * 2, axis=1)  # several views of a row mark it as cross-fitted

        expected, ratios = forecast.widths(n, counts), []
        for _ in range(max(120 // len(counts), 8)):
            sizes = rng.multinomial(n, forecast.prevalence)
            test = np.concatenate([rng.choice(own, size) for own, size in zip(members, sizes, strict=True)])
            with warnings.catch_warnings(action="ignore", category=BayesquantWarning):
                limits = stand_in.posterior(scores[rng.permutation(test)]).interval(forecast.level)
            ratios.append((limits["upper"] - limits["lower"]).to_numpy() / expected)
            if len(counts) > MOST_CLASSES_APART:
                return np.full(len(counts), np.average(ratios[0], weights=expected**2))
            if len(ratios) >= 5 and np.std(ratios, axis=0).max() < REHEARSAL_ERROR * np.sqrt(len(ratios) - 1):
                break
        return np.mean(ratios, axis=0)
