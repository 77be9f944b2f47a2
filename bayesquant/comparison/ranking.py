"""Ranking methods, with uncertainty that respects trials sharing a labelled set."""

import numpy as np
import pandas as pd
from scipy import stats


def clustered_mean(values: pd.Series, clusters: pd.Series) -> tuple[float, float, int]:
    """The mean, skipping missing values, with its cluster-robust standard error and degrees of freedom."""
    values = values.dropna()
    totals = (values - values.mean()).groupby(clusters).sum()
    if len(totals) < 2:
        return values.mean(), np.nan, 0
    se = np.sqrt((totals**2).sum() * len(totals) / (len(totals) - 1)) / len(values)
    return values.mean(), se, len(totals) - 1


def independent_units(table: pd.DataFrame) -> pd.Series:
    """What varies independently: labelled sets, or the bags if there is only one labelled set."""
    return table["labelled_set" if table["labelled_set"].nunique() > 1 else "trial"]


def rank(trials: pd.DataFrame, measure: str, level: float) -> pd.DataFrame:
    scores = trials.pivot(index="trial", columns="method", values=measure)[trials["method"].unique()]
    clusters = independent_units(trials).groupby(trials["trial"]).first()
    failed = trials.groupby("method", sort=False)["failed"].sum()
    # A method that gives no intervals has no place in their ranking. One that always failed comes last.
    scores = scores.loc[:, scores.notna().any() | (failed == len(scores))]
    failed, means = failed[scores.columns], scores.mean()
    best = means[failed == failed.min()].idxmin()

    # The best was picked from all methods, so the intervals must hold for every pair that it could have made.
    n_methods = max(means.count(), 2)
    rows = []
    for name in scores:
        gap, gap_se, freedom = clustered_mean(scores[name] - scores[best], clusters)
        margin = gap_se * stats.t.isf((1 - level) / (n_methods * (n_methods - 1)), max(freedom, 1))
        rows.append((*clustered_mean(scores[name], clusters)[:2], gap, gap - margin, gap + margin))
    table = pd.DataFrame(rows, scores.columns, [measure, "se", "behind_best", "lower", "upper"])
    table = table.assign(clearly_worse=table["lower"] > 1e-12, failed=failed).sort_values(
        ["failed", "behind_best"]
    )
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    return table
