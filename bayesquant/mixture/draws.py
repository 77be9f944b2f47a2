"""What every sampler returns, and when to distrust it."""

from dataclasses import dataclass, field

import numpy as np

from bayesquant.support.types import Array
from bayesquant.support.warnings import SamplingWarning, warn

N_CHAINS = 4
LARGEST_RHAT, SMALLEST_ESS = 1.02, 400


def draw_count(n_groups: int, n_classes: int) -> int:
    """Draws over all chains. Many groups get fewer, to bound the posterior's size."""
    cells = n_groups * n_classes
    return 4000 if cells <= 1000 else 2000 if cells <= 5000 else 1000


@dataclass(frozen=True)
class Draws:
    prevalence: Array  # (draws, G, K), chain after chain
    test_share: Array  # the same, for the test set's own rows
    sampler: str
    sample_stats: dict[str, Array] = field(default_factory=dict)  # each (chain, draw)


def by_chain(draws: Array) -> Array:
    return draws.reshape(N_CHAINS, -1, *draws.shape[1:])


def mixing(draws: Array) -> tuple[float, float]:
    """The worst R-hat and bulk effective sample size of draws (draws, ...), chain after chain."""
    from arviz_stats.base import array_stats

    chains = by_chain(draws)
    axes = {"chain_axis": 0, "draw_axis": 1}
    return float(np.max(array_stats.rhat(chains, **axes))), float(np.min(array_stats.ess(chains, **axes)))


def warn_if_unreliable(draws: Array, divergences: int = 0) -> None:
    rhat, ess = mixing(draws)
    faults = [
        *([f"R-hat is {rhat:.3f}, above {LARGEST_RHAT}"] if not rhat <= LARGEST_RHAT else []),
        *(
            [f"the effective sample size is {ess:.0f}, below {SMALLEST_ESS}"]
            if not ess >= SMALLEST_ESS
            else []
        ),
        *([f"{divergences} of {len(draws)} draws ended in divergences"] if divergences else []),
    ]
    if faults:
        warn(
            f"The draws may not represent the posterior: {'; '.join(faults)}. "
            "Compare the two samplers, and inspect posterior.to_datatree() with ArviZ.",
            SamplingWarning,
        )


def dirichlet_draws(concentrations: Array, rng: np.random.Generator) -> Array:
    """One draw for each vector of concentrations along the last axis."""
    gammas = rng.standard_gamma(concentrations) + 1e-300
    gammas /= gammas.sum(axis=-1, keepdims=True)
    return gammas
