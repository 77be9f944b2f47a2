"""Priors, seeds and other settings."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from bayesquant.support.text import listed
from bayesquant.support.types import Array, Seed

SAMPLERS = ("auto", "nuts")
SMALLEST_PRIOR, LARGEST_PRIOR = 0.01, 1e9


def read_prior(prior: Any, classes: pd.Index) -> Array:
    """Dirichlet parameters by class, from a number, a vector or a mapping by label."""
    if isinstance(prior, Mapping | pd.Series):
        by_label = dict(prior.items())
        if set(by_label) != set(classes):
            raise ValueError(f"prior names {listed(by_label)}, but the classes are {listed(classes)}.")
        prior = [by_label[label] for label in classes]
    try:
        values = np.asarray(prior, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"prior must be a number, a vector or a mapping by label, not {prior!r}.") from error
    if values.shape not in ((), (len(classes),)):
        raise ValueError(f"prior has shape {values.shape}, but there are {len(classes)} classes.")
    if not np.all((values >= SMALLEST_PRIOR) & (values <= LARGEST_PRIOR)):
        raise ValueError(
            f"prior must be positive, from {SMALLEST_PRIOR} to {LARGEST_PRIOR:.0e} for each class; "
            f"got {prior}."
        )
    return np.full(len(classes), values)


def read_sampler(sampler: Any) -> str:
    if sampler not in SAMPLERS:
        raise ValueError(f"sampler must be one of {listed(SAMPLERS)}, not {sampler!r}.")
    return sampler


def read_seed(random_state: Seed) -> int:
    """One integer that reproduces a run, whatever kind of random state was given."""
    if isinstance(random_state, Integral) and random_state >= 0:
        return int(random_state)
    if random_state is None or isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int(np.random.default_rng(random_state).integers(2**32))
    raise ValueError(
        f"random_state must be a non-negative integer, a NumPy generator or None, not {random_state!r}."
    )


def read_level(level: Any) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
    return float(level)
