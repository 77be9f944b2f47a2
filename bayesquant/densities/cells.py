"""Merging discrete outputs into cells that the labelled rows can fill.

Outputs beyond one a class constrain the prevalence. Where a few labelled rows, or none, stand behind each,
those constraints are noise, and the posterior is narrow and wrong: 21 ratings and 200 labels covered 76%.
Merging never reads which class an output favours, since that would flatter the labelled rows.
"""

from typing import Any

import numpy as np

from bayesquant.support.types import Array

FEWEST_SPARE = 3  # cells beyond one a class, which any labelled set can bear
AMPLE_COUNT = 5  # labelled rows of every class in every cell, at which any number of cells is safe
FEWEST_APART = 10  # rows that an unordered output needs for a cell of its own


def as_scale(outputs: list[Any]) -> Array | None:
    """The outputs as numbers, even if they were read as text; None if any is not one."""
    try:
        scale = np.array([float(output) for output in outputs])
    except (TypeError, ValueError):
        return None
    return scale if np.isfinite(scale).all() else None


def merged_cells(labelled: Array, outputs: list[Any], test: Array | None = None) -> list[list[int]]:
    """The outputs in each cell. Numbers merge with their neighbours, and otherwise the rarest merge into one.

    An output that is commoner in `test` than in any class is kept apart, for the check to see.
    """
    sizes, scale = labelled.sum(axis=1), as_scale(outputs)
    test = np.zeros(len(outputs)) if test is None else test
    spare = max(FEWEST_SPARE, int(np.sqrt(sizes.min()) / 4))
    most = len(labelled) + spare
    # Merging unlike outputs loses more than merging neighbours, so a few extra ones are let be.
    if len(outputs) <= most + (FEWEST_SPARE if scale is None else 0) or labelled.min() >= AMPLE_COUNT:
        return [[j] for j in range(len(outputs))]
    if scale is None:
        # Ranked by labelled rows alone, the outputs kept would be those that chance had made too common.
        # So with no test counts to help, only those that stand clear of the rest are.
        totals = labelled.sum(axis=0) + test
        order = np.argsort(-totals, kind="stable").tolist()
        cut = totals[order[most - 1]]
        least = FEWEST_APART if test.any() else cut + 3 * np.sqrt(cut)
        n_kept = int(np.clip((totals >= least).sum(), 1, most - 1))
        return [*([j] for j in sorted(order[:n_kept])), order[n_kept:]]
    rates = labelled / sizes[:, None]
    mass = rates.mean(axis=0) + np.maximum(test / max(test.sum(), 1) - rates.max(axis=0), 0)
    order = np.argsort(scale).tolist()
    cells, mass = [[j] for j in order], mass[order]
    while len(cells) > most:
        j = int((mass[:-1] + mass[1:]).argmin())
        cells[j] += cells.pop(j + 1)
        mass[j] += mass[j + 1]
        mass = np.delete(mass, j + 1)
    return cells


def by_cell(counts: Array, cells: list[list[int]]) -> Array:
    return np.column_stack([counts[:, cell].sum(axis=1) for cell in cells])


def cell_names(cells: list[list[int]], outputs: list[Any]) -> list[str]:
    def name(cell: list[int]) -> str:
        if len(cell) == 1:
            return str(outputs[cell[0]])
        if as_scale(outputs) is None:
            return f"{len(cell)} others"
        return f"{outputs[cell[0]]} to {outputs[cell[-1]]}"

    return [name(cell) for cell in cells]
