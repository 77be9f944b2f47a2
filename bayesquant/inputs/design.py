"""What is known of each test row besides its features: its group, its weight and perhaps its class."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesquant.inputs.labels import as_column, check_row_order, encode, read_partial_labels
from bayesquant.support.text import listed
from bayesquant.support.types import Array

MOST_GROUPS_TIMES_CLASSES = 100_000


def check_group_count(n_groups: int, n_classes: int) -> None:
    if n_groups * n_classes > MOST_GROUPS_TIMES_CLASSES:
        raise ValueError(
            f"There are {n_groups:,} groups, and the limit for {n_classes} classes is "
            f"{MOST_GROUPS_TIMES_CLASSES // n_classes:,}. Use coarser groups, or take them in batches."
        )


@dataclass(frozen=True)
class Design:
    """Columns of one value a test row; None where the user gave none."""

    group_names: pd.Index | None = None
    groups: Array | None = None
    weights: Array | None = None
    labels: Array | None = None  # -1 where unknown

    @property
    def n_groups(self) -> int:
        return 1 if self.group_names is None else len(self.group_names)

    def check_length(self, n_rows: int) -> None:
        for name, column in (
            ("groups", self.groups),
            ("sample_weight", self.weights),
            ("labels", self.labels),
        ):
            if column is not None and len(column) != n_rows:
                raise ValueError(f"{name} has {len(column):,} values, but the test set has {n_rows:,} rows.")

    def groups_at(self, positions: Array) -> Array:
        return np.zeros(len(positions), dtype=int) if self.groups is None else self.groups[positions]

    def weights_at(self, positions: Array) -> Array:
        return np.ones(len(positions)) if self.weights is None else self.weights[positions]

    def unlabelled_weights_at(self, positions: Array) -> Array:
        """Weights, with zero for the rows that count through their label instead."""
        weights = self.weights_at(positions)
        return weights if self.labels is None else weights * (self.labels[positions] < 0)

    def labelled_positions(self) -> Array:
        return np.empty(0, dtype=int) if self.labels is None else np.flatnonzero(self.labels >= 0)

    def labels_at(self, positions: Array) -> Array:
        return np.full(len(positions), -1) if self.labels is None else self.labels[positions]


def read_design(
    X: Any, classes: pd.Index, groups: Any = None, sample_weight: Any = None, labels: Any = None
) -> Design:
    for name, values in (("groups", groups), ("sample_weight", sample_weight), ("labels", labels)):
        check_row_order(X, values, name)
    names = codes = weights = None
    if groups is not None:
        codes, names = encode(groups, "groups", keep_category_order=True)
        names = names.rename("group")
        check_group_count(len(names), len(classes))
    if sample_weight is not None:
        weights = read_weights(sample_weight, "sample_weight")
        if codes is not None and names is not None and len(codes) == len(weights):
            weightless = np.bincount(codes, weights) == 0
            if weightless.any():
                raise ValueError(f"sample_weight is zero for every row of group {listed(names[weightless])}.")
    return Design(names, codes, weights, None if labels is None else read_partial_labels(labels, classes))


def read_weights(values: Any, name: str) -> Array:
    """Non-negative weights, scaled so that the largest is 1."""
    column = as_column(values, name)
    try:
        weights = column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from error
    for fault, rows in (("missing or infinite", ~np.isfinite(weights)), ("negative", weights < 0)):
        if rows.any():
            raise ValueError(f"{name} is {fault} in row {rows.argmax()}: {weights[rows.argmax()]}.")
    if not weights.any():
        raise ValueError(f"{name} is zero for every row.")
    return weights / weights.max()
