"""The protocol for bags that the user brings."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayesquant.comparison.fingerprints import row_hashes
from bayesquant.comparison.plan import Bag, Plan, labelled_counts
from bayesquant.inputs.rows import Layout, as_table, count_rows
from bayesquant.support.types import Array
from bayesquant.validation.settings import read_count, read_prevalences


@dataclass(frozen=True)
class Bags:
    """Your own bags, each tested once for every labelled set. The truth is a bag's own class shares.

    Parameters
    ----------
    bags
        For each bag, the positions of its rows in the study's X; those rows are never labelled.
        With `prevalences`, each bag is instead a table like X, of other rows.
    prevalences
        For each table, its class shares: a vector in the order of the sorted classes, a mapping by
        label, or for two classes the share of the second.
    n_labelled_sets, labelled_size
        As in `Protocol`. By default one labelled set takes every row in no bag; several take half each.
    """

    bags: Sequence[Any] = field(repr=False)
    prevalences: Any = field(default=None, repr=False)
    _: KW_ONLY
    n_labelled_sets: int = 1
    labelled_size: float | None = None

    def _plan(self, X: Any, labels: Array, classes: pd.Index, seed: int) -> Plan:
        """The study's labelled sets and bags, checked against the table."""
        n_sets = read_count(self.n_labelled_sets, "n_labelled_sets")
        is_free = np.ones(len(labels), dtype=bool)
        if not hasattr(self.bags, "__len__") or not len(self.bags):
            raise ValueError("bags must be a list with at least one bag.")
        if self.prevalences is None:
            bags = [_bag_of_rows(rows, number, labels) for number, rows in enumerate(self.bags)]
            for bag in bags:
                is_free[bag.rows] = False
        else:
            bags = self._tables(X, classes)
        totals = np.bincount(labels[is_free], minlength=len(classes))
        if not totals.any():
            raise ValueError("Every row of X is in a bag, which leaves none to label.")
        size = (1.0 if n_sets == 1 else 0.5) if self.labelled_size is None else self.labelled_size
        labelled = labelled_counts(totals, size, classes)
        if n_sets > 1 and (labelled == totals).all():
            raise ValueError(
                "Labelled sets that take every row are all the same. Use a smaller labelled_size."
            )
        return Plan(labels, np.flatnonzero(is_free), labelled, [bags] * n_sets, own_share=True, seed=seed)

    def _tables(self, X: Any, classes: pd.Index) -> list[Bag]:
        truths = read_prevalences(self.prevalences, classes, pair_is_one=len(self.bags) == 1)
        if len(truths) != len(self.bags):
            raise ValueError(f"There are {len(self.bags)} bags, but {len(truths)} prevalences.")
        layout, known = Layout.of(X), pd.Index(np.unique(row_hashes(X)))
        # Where rows seldom repeat, a bag made mostly of X's rows cannot be chance.
        rows_are_distinct = len(known) > 0.9 * count_rows(X)
        bags = []
        for number, (table, truth) in enumerate(zip(map(as_table, self.bags), truths, strict=True)):
            if not count_rows(table):
                raise ValueError(f"Bag {number} is empty.")
            table = layout.align(table)
            if rows_are_distinct and (known.get_indexer(row_hashes(table)) >= 0).mean() > 0.5:
                raise ValueError(
                    f"Most rows of bag {number} are also in X, so methods would be tested on rows they were "
                    "trained on. Take them out of X, or give each bag as positions in X, without prevalences."
                )
            bags.append(Bag(truth, count_rows(table), table=table))
        return bags


def _bag_of_rows(positions: Any, number: int, labels: Array) -> Bag:
    rows = np.asarray(positions)
    if rows.dtype == bool and rows.shape == labels.shape:
        rows = np.flatnonzero(rows)
    if not rows.size:
        raise ValueError(f"Bag {number} is empty.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= len(labels):
        raise ValueError(
            f"Bag {number} must be positions of rows in X, from 0 to {len(labels) - 1}. "
            "For bags that are tables of their own, pass their prevalences too."
        )
    return Bag(np.bincount(labels[rows], minlength=labels.max() + 1) / len(rows), len(rows), rows=rows)
