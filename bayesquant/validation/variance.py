"""The variance study: the posterior and the point estimators, held against the theory."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayesquant.inputs.labels import read_labelled_rows
from bayesquant.inputs.settings import read_level, read_prior
from bayesquant.quantifier import BayesianQuantifier
from bayesquant.support.types import Array, Seed
from bayesquant.validation.brier import OneAgainstRest, shown_classes
from bayesquant.validation.columns import read_feature_sets
from bayesquant.validation.feature_sets import fit_each
from bayesquant.validation.information import with_finite_labels
from bayesquant.validation.nodes import Nodes, bound_per_row, standard_error
from bayesquant.validation.settings import as_list, read_labelled, read_named, read_prevalences, read_sizes
from bayesquant.validation.sources import check_same_classes, read_population, read_source
from bayesquant.validation.table import Table
from bayesquant.validation.trials import (
    MOST_TEST_ROWS,
    Cell,
    Simulation,
    Trials,
    check_quantifier,
    spare_rows,
)
from bayesquant.validation.worlds import FittedToPopulation, FittedToTable, KnownDensities, Learnt, World


@dataclass(frozen=True)
class _Arm:
    name: Any
    world: World
    nodes: Nodes  # what the theory is worked out from
    labelled: Array | None


def variance_study(
    feature_sets: Mapping[Any, Any],
    X: Any = None,
    y: Any = None,
    *,
    prevalences: Any = None,
    sizes: Any = (100, 1000),
    labelled: Any = None,
    repeats: int = 200,
    fits: int = 20,
    estimator: Any = None,
    prior: Any = 1.0,
    density_error: bool = True,
    sampler: str = "auto",
    level: float = 0.95,
    random_state: Seed = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Table:
    """Simulate test sets, and set the posterior's variance beside the estimators' and the theory's.

    Parameters
    ----------
    feature_sets
        A mapping from a name to a population (or a list of SciPy distributions). With X and y, a mapping
        from a name to a list of X's columns.
    X, y
        A labelled table to draw from.
    prevalences
        A list of prevalences, each a vector, a mapping by label, or for two classes the second one's
        share. By default the table's own, or equal shares.
    sizes
        The numbers of test rows.
    labelled
        None for known densities; for a table, those learnt from all of it are then taken as the truth. A
        number fits the densities afresh to that many labelled rows, and a mapping gives the rows by class.
        A list runs each of these in turn.
    repeats
        Test sets for each combination.
    fits
        With fitted densities, how many labelled sets the repeats are shared among.
    estimator, prior, density_error, sampler, random_state
        As in `BayesianQuantifier`.
    level
        The intervals' probability.
    n_jobs, progress
        How many processes to use, which does not change the result, and whether to show a progress bar.

    Returns
    -------
    Table
        A row for each `feature_set`, `labelled` (infinite for known densities), prevalence (numbered in
        `mix`), `n` and `class`; of two classes, only the second. Each of these has its error in a column
        ending `_se`:

        - `posterior_variance`, averaged over test sets, and `ratio`, which is that over the bound;
        - `mle_variance`, `smm_variance` and `posterior_mean_variance`, between test sets;
        - `bound`, Cramér and Rao's, and `asymptotic_variance`, which adds a finite labelled set's part;
        - `mle_bias`, `smm_bias` and `posterior_mean_bias`;
        - the intervals' `coverage` and `width`, at the stated `level`.

        `auc` is the set's power, and `warned` the share of posteriors that raised a warning. For a table,
        sample mean matching reads the estimator's probabilities. An estimator's figures are NaN if it
        was not identified in some test set.
    """
    simulation, level = Simulation.read(repeats, fits, random_state, n_jobs, progress), read_level(level)
    quantifier = BayesianQuantifier(estimator, prior=prior, density_error=density_error, sampler=sampler)
    if (X is None) != (y is None):
        raise ValueError("Give both X and y, to study a table's columns, or neither, to study populations.")
    if X is None:
        named = read_named(feature_sets, "feature_sets", "a population")
        if any(isinstance(as_list(source, "A feature set")[0], str | int) for source in named.values()):
            raise ValueError("feature_sets lists columns, so pass the table too, as X and y.")
        populations = {name: read_population(source) for name, source in named.items()}
        check_same_classes(populations)
        classes = next(iter(populations.values())).classes
        counts: Array = np.ones(len(classes))
    else:
        X, labels, classes = read_labelled_rows(X, y)
        tables, counts = read_feature_sets(X, feature_sets), np.bincount(labels)
    mixes = read_prevalences(
        [counts / counts.sum()] if prevalences is None else prevalences, classes, pair_is_one=False
    )
    cells = [Cell(n, shares) for shares, n in product(mixes, read_sizes(sizes, "sizes", MOST_TEST_ROWS))]
    label_counts = [
        None if m is None else read_labelled(m, classes, counts) for m in as_list(labelled, "labelled")
    ]
    check_quantifier(quantifier, classes, [cell.n for cell in cells])
    alpha = read_prior(prior, classes)

    arms = []
    if X is None:
        quantifier.set_params(prior=alpha)  # the simulated rows' labels are positions
        for (name, population), m in product(populations.items(), label_counts):
            world = (
                KnownDensities(population, alpha, sampler)
                if m is None
                else FittedToPopulation(population, m, quantifier)
            )
            arms.append(_Arm(name, world, population.nodes, m))
    else:
        spares = [None if m is None else spare_rows(cells, counts, m, classes) for m in label_counts]
        whole = fit_each(tables, y, estimator, prior, simulation.seed, simulation.n_jobs, progress)
        for name, (m, spare) in product(tables, zip(label_counts, spares, strict=True)):
            nodes = read_source(whole[name])
            if m is None or spare is None:
                learnt = Learnt(nodes)
                arms.append(_Arm(name, KnownDensities(learnt, alpha, sampler), learnt.nodes, None))
            else:
                arms.append(
                    _Arm(name, FittedToTable(tables[name], labels, classes, m, spare, quantifier), nodes, m)
                )

    results = simulation.run([arm.world for arm in arms], cells, [level], "Variance study")
    parts = [_tabulate(arm, cells, len(mixes), trials) for arm, trials in zip(arms, results, strict=True)]
    return Table._with_plot(pd.concat(parts).assign(level=level), "variance_study")


def _theory(arm: _Arm, cell: Cell) -> list[Array]:
    """The bound and the asymptotic variance, each followed by its error."""
    bound, errors = bound_per_row(arm.nodes, cell.shares)
    limit = [bound / cell.n, standard_error(errors) / cell.n]
    if arm.labelled is None:
        return limit + limit
    finite = with_finite_labels(arm.nodes, cell.shares, cell.n, arm.labelled)
    return [*limit, finite["variance"], finite["variance_se"]]


def _tabulate(arm: _Arm, cells: list[Cell], n_mixes: int, trials: Trials) -> pd.DataFrame:
    values, nodes, shown = trials.values, arm.nodes, list(shown_classes(arm.nodes.classes))
    bound, bound_se, asymptotic, asymptotic_se = np.stack([_theory(arm, cell) for cell in cells], axis=1)
    posterior, posterior_se = trials.mean(values["variance"])
    ratio = posterior / bound
    estimates = {"mle": values["mle"], "smm": values["smm"], "posterior_mean": values["mean"]}
    measures = {
        "posterior_variance": (posterior, posterior_se),
        **{f"{name}_variance": trials.variance(estimate) for name, estimate in estimates.items()},
        "asymptotic_variance": (asymptotic, asymptotic_se),
        "bound": (bound, bound_se),
        "ratio": (ratio, np.hypot(posterior_se, ratio * bound_se) / bound),
        **{f"{name}_bias": trials.mean(estimate - values["truth"]) for name, estimate in estimates.items()},
        "coverage": trials.rate(values["covered"][:, :, 0]),
        "width": trials.mean(values["width"][:, :, 0]),
    }
    aucs = {k: OneAgainstRest(nodes, k, nodes.mix).auc for k in shown}
    total = np.inf if arm.labelled is None else float(arm.labelled.sum())
    table = pd.DataFrame(
        [
            (arm.name, aucs[k], total, i * n_mixes // len(cells), cell.n, nodes.classes[k], cell.shares[k])
            for i, cell in enumerate(cells)
            for k in shown
        ],
        columns=["feature_set", "auc", "labelled", "mix", "n", "class", "prevalence"],
    )
    for name, (value, error) in measures.items():
        table[name], table[f"{name}_se"] = value[:, shown].ravel(), error[:, shown].ravel()
    return table.assign(warned=values["warned"].mean(axis=0)[:, shown].ravel())
