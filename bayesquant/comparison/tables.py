"""A study's records as tidy tables."""

from typing import Any

import numpy as np
import pandas as pd

from bayesquant.comparison import measures
from bayesquant.comparison.checkpoint import Record
from bayesquant.comparison.trials import NOMINAL_LEVELS, Settings
from bayesquant.support.types import Array


def tabulate_study(
    records: list[Record], methods: list[str], settings: Settings, labelled_mix: Array, order: Array | None
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Three tables: by method and trial, by those and class, and by those and nominal level."""
    records = sorted(records, key=lambda record: record["trial"])
    rows = [record | record["methods"][name] | {"method": name} for name in methods for record in records]

    def column(name: str, width: int | None = None) -> Array:
        missing: Any = np.nan if width is None else [np.nan] * width
        return np.array([missing if row.get(name) is None else row[name] for row in rows])

    keys = pd.DataFrame(rows, columns=["method", "labelled_set", "trial"])
    size, n_classes = column("size"), len(settings.classes)
    true, estimate, lower, upper = (
        column(name, n_classes) for name in ("true", "estimate", "lower", "upper")
    )
    losses = {name: loss(true, estimate, size) for name, loss in measures.POINT_LOSSES.items()}
    if order is None:
        del losses["match_distance"]
    else:
        losses["match_distance"] = measures.match_distance(true[:, order], estimate[:, order])
    trials = keys.assign(
        size=size,
        shift=np.abs(true - labelled_mix).sum(axis=1) / 2,
        **losses,
        coverage=np.where(np.isnan(lower[:, 0]), np.nan, measures.coverage(true, lower, upper)),
        width=measures.width(lower, upper),
        interval_score=measures.interval_score(true, lower, upper, settings.level),
        **{name: column(name) for name in ("crps", "bound", "seconds", "fit_seconds")},
        failed=np.isnan(estimate[:, 0]),
        **{name: pd.array([row.get(name) for row in rows], dtype="str") for name in ("error", "warning")},
    )

    def unstacked(name: str, values: pd.Index, **columns: Array) -> pd.DataFrame:
        table = keys.loc[keys.index.repeat(len(values))].reset_index(drop=True)
        table[name] = values[np.tile(np.arange(len(values)), len(keys))]
        return table.assign(**{label: cells.ravel() for label, cells in columns.items()})

    estimates = unstacked("class", settings.classes, true=true, estimate=estimate, lower=lower, upper=upper)
    coverage, width = (column(name, len(NOMINAL_LEVELS)) for name in ("coverages", "widths"))
    return (
        trials,
        estimates,
        unstacked("level", pd.Index(NOMINAL_LEVELS), coverage=coverage, width=width).dropna(),
    )
