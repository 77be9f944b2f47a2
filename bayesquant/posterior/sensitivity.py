"""How the posterior moves under other priors, and if the classifier's error rates have drifted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesquant.inputs.settings import read_level, read_prior
from bayesquant.mixture.counts import Counts
from bayesquant.mixture.routes import Evidence
from bayesquant.posterior.estimate import Estimate
from bayesquant.support.text import notebook_html, percent, printable
from bayesquant.support.types import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AS_FITTED = "as fitted"
LARGEST_DRIFT = 0.5


@dataclass(frozen=True)
class Sensitivity:
    """An estimate under several scenarios.

    Attributes
    ----------
    table
        `mean`, `lower` and `upper`, indexed by scenario, then by group if there are groups, then by class.
    """

    name: str
    level: float
    table: pd.DataFrame

    @property
    def envelope(self) -> pd.DataFrame:
        """The range, as `lower` and `upper`, that holds every scenario's interval."""
        by_cell = self.table.groupby(level=list(range(1, self.table.index.nlevels)), sort=False)
        return by_cell.agg({"lower": "min", "upper": "max"})

    def plot(self, *, classes: list[object] | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw each scenario's interval, for `classes`: by default all, or of two the second."""
        from bayesquant.posterior.plots import plot_sensitivity

        return plot_sensitivity(self, classes, ax)

    def _heading(self) -> str:
        return f"Sensitivity of the {self.name}, with shortest {percent(self.level)} intervals"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.table.round(4).rename(index=printable).to_string(max_rows=60)}"

    def _repr_html_(self) -> str:
        return notebook_html(
            self._heading(), self.table.round(4).rename(index=printable).to_html(max_rows=60)
        )


def _shifted(rates: Array, k: int, change: float) -> Array:
    """Rates (K, J) of outputs, when every class's chance of being taken for class k changes by `change`."""
    odds = rates[k] / np.delete(rates, k, axis=0).max(axis=0).clip(1e-300)
    taken = odds >= min(
        1, odds.max()
    )  # the outputs that point to class k, or else the one that comes nearest
    chance = np.clip(rates[:, taken].sum(axis=1, keepdims=True), 1e-12, 1 - 1e-12)
    # An error rate cannot fall below zero.
    moved = np.clip(chance + change, chance / 100, 1 - (1 - chance) / 100)
    shifted = np.maximum(rates, 1e-12) * np.where(taken, moved / chance, (1 - moved) / (1 - chance))
    return shifted / shifted.sum(axis=1, keepdims=True)


def drifted(evidence: Evidence, k: int, change: float) -> Evidence:
    """The evidence if the test rows, of every class, were more often taken for class k than labelled ones."""
    if isinstance(evidence, Counts):
        totals = evidence.concentrations.sum(axis=1, keepdims=True)
        return replace(
            evidence, concentrations=_shifted(evidence.concentrations / totals, k, change) * totals
        )
    fitted, means = evidence.fitted.class_means, evidence.class_means.copy()
    moved = _shifted(np.column_stack([1 - fitted.sum(axis=1), fitted]), k, change)[:, 1:]
    means[:, : evidence.n_fitted] += moved - fitted
    return replace(evidence, class_means=means, shrunk_means=moved)


def _read_priors(priors: Any, classes: pd.Index) -> dict[str, Array]:
    if isinstance(priors, Real | Mapping | pd.Series | str) or not isinstance(priors, Iterable):
        priors = [priors]
    named = {}
    for values in (read_prior(prior, classes) for prior in priors):
        shown = values[:1] if np.ptp(values) == 0 else values
        named[f"prior {', '.join(f'{value:g}' for value in shown)}"] = values
    return named


def _read_drifts(drift: Any) -> list[float]:
    drifts = list(drift) if isinstance(drift, list | tuple | np.ndarray) else [drift]
    if not all(isinstance(value, Real) and 0 <= float(value) <= LARGEST_DRIFT for value in drifts):
        raise ValueError(f"drift must be from 0 to {LARGEST_DRIFT} (0.02 for two points), not {drift!r}.")
    return [float(value) for value in drifts if value]


def analyse(
    estimate: Callable[[Evidence, Array], Estimate],
    evidence: Evidence,
    prior: Array,
    classes: pd.Index,
    priors: Any,
    drift: Any,
    level: float,
) -> Sensitivity:
    """`estimate` gives the quantity of interest from evidence and a prior."""
    named_priors, drifts, level = _read_priors(priors, classes), _read_drifts(drift), read_level(level)

    def limits(result: Estimate) -> pd.DataFrame:
        return pd.concat([result.mean, result.interval(level)], axis=1)

    fitted = estimate(evidence, prior)
    tables = {AS_FITTED: limits(fitted)}
    tables |= {name: limits(estimate(evidence, values)) for name, values in named_priors.items()}
    n_classes = len(classes)
    for size in drifts:
        # Each class is shown under the drift that moves it most. Of two, towards one is away from the other.
        changes = [(k, sign) for k in range(n_classes) for sign in ((1,) if n_classes == 2 else (1, -1))]
        results = {
            (k, sign): limits(estimate(drifted(evidence, k, sign * size), prior)) for k, sign in changes
        }
        for sign, word in ((1, "more"), (-1, "less")):
            table = tables[AS_FITTED].copy()
            for k in range(n_classes):
                source = results[(k, sign) if (k, sign) in results else (1 - k, 1)]
                table.iloc[k::n_classes] = source.iloc[k::n_classes].to_numpy()
            tables[f"predicted {100 * size:g} points {word} often"] = table
    return Sensitivity(fitted.name, level, pd.concat(tables, names=["scenario"]))
