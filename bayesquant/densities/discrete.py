"""Discrete outputs, such as predicted labels or ratings: the labelled set is a table of counts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesquant.densities.cells import as_scale, by_cell, merged_cells
from bayesquant.inputs.labels import as_column
from bayesquant.inputs.tables import check_same_kind
from bayesquant.support.types import Array

MOST_OUTPUTS = 500


def check_output_count(n_outputs: int) -> None:
    if n_outputs > MOST_OUTPUTS:
        raise ValueError(
            f"There are {n_outputs:,} distinct outputs, and the limit is {MOST_OUTPUTS}. Group them into "
            "fewer, or if they are scores pass them as probabilities (floats in [0, 1])."
        )


def encode_outputs(X: Any, positions: Array, seen: dict[Any, int]) -> Array:
    """Each row's output as a code from `seen`, which gains any output that it lacks."""
    codes, distinct = pd.factorize(as_column(X, "X"), sort=True)
    if codes.min() < 0:
        raise ValueError(f"The output in row {positions[codes.argmin()]} is missing (NaN or None).")
    check_output_count(len(distinct))
    translation = np.array([seen.setdefault(output, len(seen)) for output in distinct])
    check_output_count(len(seen))
    return translation[codes]


def tabulate(rows: Array, columns: Array, shape: tuple[int, int], weights: Array | None = None) -> Array:
    """The (weighted) number of entries in each cell of a table."""
    cells = rows.astype(np.intp) * shape[1] + columns
    return np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape).astype(float)


@dataclass(frozen=True)
class DiscreteOutputs:
    """How often the labelled rows of each class gave each output."""

    outputs: list[Any]
    counts: Array  # (classes, outputs)
    description = "precomputed discrete outputs"

    @classmethod
    def fit(cls, X: Any, labels: Array, n_classes: int) -> "DiscreteOutputs":
        seen: dict[Any, int] = {}
        codes = encode_outputs(X, np.arange(len(labels)), seen)
        return cls(list(seen), tabulate(labels, codes, (n_classes, len(seen))))

    @cached_property
    def cells(self) -> list[list[int]]:
        return merged_cells(self.counts, self.outputs)

    def codebook(self) -> dict[Any, int]:
        return {output: code for code, output in enumerate(self.outputs)}

    def check_new_outputs(self, outputs: list[Any], test_counts: Array) -> None:
        """Refuse test outputs that are the labelled ones in another spelling, or on another scale."""
        new = outputs[len(self.outputs) :]
        check_same_kind(self.outputs, new, overlap=bool(test_counts[: len(self.outputs)].any()))

    def score(self, X: Any) -> Array:
        """Class probabilities given the output's cell."""
        seen = self.codebook()
        codes = encode_outputs(X, np.arange(len(X)), seen)
        self.check_new_outputs(list(seen), np.ones(len(seen)))
        cells, cell_of = self.cells, np.empty(len(seen), dtype=int)
        for position, cell in enumerate(cells):
            cell_of[cell] = position
        scale, n_old = as_scale(list(seen)), len(self.outputs)
        if len(cells) == n_old:  # new outputs get an empty cell, which says nothing of the class
            cell_of[n_old:] = len(cells)
        elif scale is None:  # they join the rarest
            cell_of[n_old:] = len(cells) - 1
        else:  # each joins its nearest
            cell_of[n_old:] = cell_of[np.abs(scale[n_old:, None] - scale[:n_old]).argmin(axis=1)]
        counts = np.pad(by_cell(self.counts, cells), ((0, 0), (0, 1)))
        smoothed = counts + counts.sum(axis=1, keepdims=True) / counts.sum()
        return (smoothed / smoothed.sum(axis=0)).T[cell_of][codes][:, None, :]
