"""Ranking feature sets on a user's labelled rows, with no simulation."""

from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bayesquant.inputs.labels import read_labelled_rows
from bayesquant.inputs.settings import read_level, read_prior, read_seed
from bayesquant.quantifier import BayesianQuantifier
from bayesquant.support.parallel import run_tasks
from bayesquant.support.types import Array, Seed
from bayesquant.validation.brier import OneAgainstRest, brier, shown_classes
from bayesquant.validation.columns import read_feature_sets
from bayesquant.validation.nodes import efficiency, standard_error
from bayesquant.validation.settings import read_count, read_n_jobs, read_prevalence
from bayesquant.validation.table import Table
from bayesquant.validation.verdicts import DOMINATES, judge
from bayesquant.validation.widths import Forecast


class FeatureSets(Table):
    """Feature sets, best first.

    Attributes
    ----------
    dominance
        The verdict for every pair, as from `dominance`.
    quantifiers
        The fitted quantifier of each set, by name.
    """

    _metadata: ClassVar[list[str]] = [*Table._metadata, "dominance", "quantifiers"]


def _fit(estimator: Any, y: Any, prior: Any, seed: int, X: Any) -> BayesianQuantifier:
    return BayesianQuantifier(estimator, prior=prior, random_state=seed).fit(X, y)


def fit_each(
    tables: dict[Any, Any], y: Any, estimator: Any, prior: Any, seed: int, n_jobs: int | None, progress: bool
) -> dict[Any, BayesianQuantifier]:
    """A quantifier for each named table. One seed gives them all the same folds."""
    work = partial(_fit, estimator, y, prior, seed)
    fitted = run_tasks(work, list(tables.values()), n_jobs=n_jobs, progress=progress, label="Feature sets")
    return dict(zip(tables, fitted, strict=True))


def _measures(forecast: Forecast, n: int, counts: Array) -> dict[str, float]:
    nodes = forecast.nodes
    test_brier, brier_errors = brier(nodes, forecast.prevalence)
    worth, worth_errors = efficiency(nodes, forecast.prevalence)
    return {
        "auc": float(
            np.mean([OneAgainstRest(nodes, k, nodes.mix).auc for k in shown_classes(nodes.classes)])
        ),
        "brier_train": brier(nodes, nodes.mix)[0],
        "brier_test": test_brier,
        "brier_test_se": float(standard_error(brier_errors)),
        "width": float(forecast.widths(n, counts).mean()),
        "effective_size": n * worth,
        "effective_size_se": n * float(standard_error(worth_errors)),
    }


def compare_feature_sets(
    X: Any,
    y: Any,
    feature_sets: Any,
    *,
    prevalence: Any = None,
    n: int = 1000,
    estimator: Any = None,
    prior: Any = 1.0,
    level: float = 0.95,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> FeatureSets:
    """Rank sets of columns by how well they would estimate prevalence.

    Every figure comes from held-out rows, with the same folds for each set.

    Parameters
    ----------
    X, y
        The labelled rows.
    feature_sets
        A mapping from a name to a list of columns, by name or position.
    prevalence
        The test prevalence expected, as in `cramer_rao_bound`. By default the labelled set's.
    n
        The test rows expected.
    estimator, prior, random_state
        As in `BayesianQuantifier`.
    level
        The intervals' probability, and the confidence that a verdict needs.
    n_jobs, progress
        How many sets to fit at once, and whether to show a progress bar.

    Returns
    -------
    FeatureSets
        A row for each `feature_set`, in order of `rank`: `auc`; the Brier scores `brier_train` and
        `brier_test`; the interval's predicted `width`, with these labels and n test rows; `effective_size`,
        the number of rows of known class that the test rows are worth; and the `verdict` against the best
        set ("best", "dominated", "crosses" or "undecided") with its `explanation`. With more than two
        classes, AUC and width are means over the classes, and a Brier score is half their sum.
    """
    X, labels, classes = read_labelled_rows(X, y)
    tables, counts = read_feature_sets(X, feature_sets), np.bincount(labels)
    shares = counts / counts.sum() if prevalence is None else read_prevalence(prevalence, classes)
    n, level, alpha = read_count(n, "n"), read_level(level), read_prior(prior, classes)
    quantifiers = fit_each(
        tables, y, estimator, prior, read_seed(random_state), read_n_jobs(n_jobs), progress
    )

    forecasts = {name: Forecast(fit.densities_, shares, alpha, level) for name, fit in quantifiers.items()}
    measures = {name: _measures(forecast, n, counts) for name, forecast in forecasts.items()}
    ranked = sorted(measures, key=lambda name: measures[name]["width"])
    pairs = judge({name: forecasts[name].nodes for name in ranked}, level)
    against_best = [("best", "It gives the narrowest intervals at this prevalence.")]
    for pair in pairs.head(len(ranked) - 1).itertuples():
        lost = "dominated" if pair.winner == pair.first else "undecided"
        against_best.append((lost if pair.verdict == DOMINATES else pair.verdict, pair.explanation))
    records = [
        {"rank": rank, "feature_set": name, **measures[name], "verdict": verdict, "explanation": explanation}
        for rank, (name, (verdict, explanation)) in enumerate(zip(ranked, against_best, strict=True), start=1)
    ]
    return FeatureSets._with_plot(
        pd.DataFrame(records), "feature_sets", dominance=pairs, quantifiers=quantifiers
    )
