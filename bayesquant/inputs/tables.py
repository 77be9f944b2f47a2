"""Tables of counts, and a test's sensitivity and specificity."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayesquant.support.text import listed
from bayesquant.support.types import Array

LARGEST_COUNT = 1e12


def as_labelled_table(counts: Any) -> Any:
    """A mapping of counts as a Series, or one of such vectors by group as a DataFrame."""
    if not isinstance(counts, Mapping):
        return counts
    if all(isinstance(value, Real) for value in counts.values()):
        return pd.Series(counts)
    return pd.DataFrame({name: pd.Series(row) for name, row in counts.items()}).fillna(0).T


def output_names(counts: Any) -> list[Any] | None:
    """The outputs that a Series or DataFrame of counts names, unless they are only positions."""
    if not isinstance(counts, pd.Series | pd.DataFrame):
        return None
    names = counts.axes[-1]
    is_positional = isinstance(names, pd.RangeIndex) and list(names) == list(range(len(names)))
    return None if is_positional else list(names)


def align_outputs(labelled: Any, test: Any) -> tuple[Any, Any, list[Any] | None]:
    """Both tables with the same outputs in the same order, matched by name where both have names."""
    ours, theirs = output_names(labelled), output_names(test)
    if theirs is None:
        return labelled, test, ours
    if ours is None:
        # value_counts() sorts by frequency, so names count for more than their order.
        width = np.shape(labelled)[-1]
        names = list(range(width)) if set(theirs) <= set(range(width)) else sorted(theirs)
        return labelled, _with_outputs(test, names), names
    if not set(ours) & set(theirs):
        raise ValueError(f"test counts the outputs {listed(theirs)}, but labelled has {listed(ours)}.")
    names = ours + [name for name in theirs if name not in ours]
    return _with_outputs(labelled, names), _with_outputs(test, names), names


def _with_outputs(counts: Any, names: list[Any]) -> Array:
    table, position = np.asarray(counts), {name: j for j, name in enumerate(counts.axes[-1])}
    padded = np.concatenate([table, np.zeros((*table.shape[:-1], 1))], axis=-1)
    return padded[..., [position.get(name, -1) for name in names]]


def read_counts(counts: Any, name: str) -> Array:
    try:
        table = np.array(counts, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular table of counts: {error}") from error
    valid = (table >= 0) & (table <= LARGEST_COUNT) & (table == np.round(table))
    if not valid.all():
        raise ValueError(
            f"{name} must hold counts: whole numbers from 0 to {LARGEST_COUNT:.0e}, not rates. "
            f"It has {table[~valid][0]}."
        )
    return table


def read_rate(rate: Any, name: str, certain: float) -> Array:
    """Beta parameters (right, wrong) from a number, a pair (a, b) or a frozen `scipy.stats.beta`."""
    if isinstance(rate, Real):
        if not 0 <= float(rate) <= 1:
            raise ValueError(f"{name} must lie between 0 and 1 (0.96 for 96%), not {rate}.")
        return certain * np.clip([float(rate), 1 - float(rate)], 1e-12, None)
    if getattr(getattr(rate, "dist", None), "name", None) == "beta" and rate.support() == (0, 1):
        mean, variance = rate.stats()
        return np.array([mean, 1 - mean]) * (mean * (1 - mean) / variance - 1)
    is_pair = isinstance(rate, tuple | list) and len(rate) == 2
    if is_pair and all(isinstance(value, Real) and float(value) > 0 for value in rate):
        if 0 < rate[0] < rate[1] <= 1:
            raise ValueError(
                f"{name}={rate} looks like a range, but a pair is read as Beta(a, b), such as (96, 4)."
            )
        return np.array(rate, dtype=float)
    raise ValueError(
        f"{name} must be a number, a pair (a, b) of positive Beta parameters, or scipy.stats.beta(a, b); "
        f"got {rate!r}."
    )
