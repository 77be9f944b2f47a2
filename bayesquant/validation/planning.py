"""How many test rows and labels an interval of a given width needs."""

from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.stats import chi2

from bayesquant.inputs.settings import read_level, read_prior
from bayesquant.quantifier import BayesianQuantifier
from bayesquant.support.text import listed
from bayesquant.support.types import Array
from bayesquant.validation.nodes import Nodes, efficiency
from bayesquant.validation.settings import as_list, read_count, read_prevalence
from bayesquant.validation.sources import read_source
from bayesquant.validation.table import Table
from bayesquant.validation.widths import Forecast, Noise

TEST_ROWS, LABELS, BOTH = "more test rows", "more labels", "both"


class Plan(Table):
    """Ways to reach a target width: a row for each `option` and `class`.

    Attributes
    ----------
    advice
        The plan in plain words.
    target
        The width asked for.
    curves
        The widest interval's `width` over `test_rows`, for several sizes of the `labelled` set.
    """

    _metadata: ClassVar[list[str]] = [*Table._metadata, "advice", "target", "curves"]


@dataclass(frozen=True)
class _Room:
    """The range of designs that an option may choose from."""

    n: int
    most_n: int
    counts: Array
    more_labels: int

    def design(self, pull: Array, scale: float) -> tuple[float, Array]:
        """Test rows and labels in the proportions `pull`, as far as the room allows."""
        n, counts = np.clip(scale * pull[0], self.n, self.most_n), np.maximum(scale * pull[1:], self.counts)
        extra = counts - self.counts
        return n, self.counts + extra * min(1, self.more_labels / max(extra.sum(), 1e-300))


def _allowed_variance(forecast: Forecast, k: int, width: float) -> float:
    if forecast.width(k, np.inf) <= width:
        return np.inf
    return np.exp(2 * brentq(lambda x: forecast.width(k, np.exp(x)) - width, -25, 7, xtol=1e-4))


def _cheapest(noise: Noise, allowed: Array, room: _Room, label_cost: float) -> tuple[float, Array]:
    """Neyman's allocation, for a weighted sum of the classes' variances whose weights seek out the worst."""
    terms = np.vstack([noise.per_test_row * label_cost, noise.per_label]) / allowed
    weights = np.ones(len(allowed))
    for _ in range(1 if len(allowed) == 2 else 20):
        pull = np.sqrt(terms @ weights) + 1e-12 * np.sqrt(terms.max())

        def excess(log_scale: float, pull: Array = pull) -> float:
            return (noise.variance(*room.design(pull, np.exp(log_scale))) / allowed).max() - 1

        ends = np.log([1e-3 / pull.max(), 1e13 / pull.min()])
        if excess(ends[0]) <= 0:
            return room.n, room.counts
        # Out of reach, the labels allowed are still shared in proportion.
        log_scale = ends[1] if excess(ends[1]) > 0 else brentq(excess, *ends, xtol=1e-6)
        design = room.design(pull, np.exp(log_scale))
        weights *= noise.variance(*design) / allowed
        weights /= weights.max()
    return design


def _solve(forecast: Forecast, allowed: Array, room: _Room, label_cost: float) -> tuple[int, Array]:
    n, counts = float(np.clip(1000, room.n, room.most_n)), room.counts
    if np.isinf(allowed).all():
        return room.n, room.counts
    for _ in range(6):  # the best statistic depends on the design, though not much
        noise = forecast.noise(n, counts)
        finite = Noise(np.minimum(noise.per_test_row, 1e30), np.minimum(noise.per_label, 1e30))
        n, counts = _cheapest(finite, allowed, room, label_cost)
    return int(np.ceil(n)), np.ceil(counts - 1e-6).astype(np.int64)


def _shows_signal(nodes: Nodes) -> bool:
    """Whether the labelled rows separate the classes by more than chance would."""
    return bool(len(nodes.ratios) * efficiency(nodes, nodes.mix)[0] > chi2.isf(0.01, 3))


def plan(
    quantifier: BayesianQuantifier,
    width: float,
    prevalence: Any = None,
    *,
    n: int | None = None,
    level: float = 0.95,
    classes: Any = None,
    label_cost: float = 10.0,
    max_test_rows: int = 10_000_000,
    max_labels: int = 100_000,
) -> Plan:
    """What it takes to get intervals of a target width: more test rows, more labels, or both.

    The densities are held as they are. An estimator that improves with more labels will beat the plan.

    Parameters
    ----------
    quantifier
        A fitted `BayesianQuantifier`.
    width
        The target for the interval's whole width, on average: 0.04 for plus or minus 2 points.
    prevalence
        The prevalence expected, such as `posterior.mean`. By default the labelled set's.
    n
        The test rows that you have. Without it, the option of more labels alone is left out.
    level
        The interval's probability.
    classes
        The classes that must meet the target. By default all.
    label_cost
        How many test rows cost as much as one label. It balances the option "both".
    max_test_rows, max_labels
        The most test rows, and the most further labels, that could be had.

    Returns
    -------
    Plan
        For each `option` ("more test rows", "more labels", "both") and `class`: whether the target is
        `reachable` that way, the `test_rows` in all, the class's `labelled` rows in all, its `more_labels`,
        and its predicted `width`. An option that falls short shows its best, at the limits.
    """
    if not isinstance(quantifier, BayesianQuantifier):
        raise TypeError(f"plan needs a fitted BayesianQuantifier, not {type(quantifier).__name__}.")
    if not isinstance(width, Real) or not 1e-6 <= width < 1:
        raise ValueError(
            f"width must be from 1e-6 up to 1, such as 0.04 for plus or minus 2%; got {width!r}."
        )
    if not isinstance(label_cost, Real) or not 0 < label_cost < np.inf:
        raise ValueError(f"label_cost must be a positive number, not {label_cost!r}.")
    nodes = read_source(quantifier)
    labels, have = nodes.classes, np.bincount(quantifier.densities_.labels)
    wanted = list(labels) if classes is None else as_list(classes, "classes")
    if unknown := [label for label in wanted if label not in labels]:
        raise ValueError(f"classes holds {listed(unknown)}, but the classes are {listed(labels)}.")
    shares = nodes.mix if prevalence is None else read_prevalence(prevalence, labels)
    forecast = Forecast(nodes, shares, read_prior(quantifier.prior, labels), read_level(level))
    start = 1 if n is None else read_count(n, "n")
    most_n = max(read_count(max_test_rows, "max_test_rows"), start)
    more = read_count(max_labels, "max_labels", 0)

    counted = labels.isin(wanted)
    allowed = np.array(
        [_allowed_variance(forecast, k, width) if c else np.inf for k, c in enumerate(counted)]
    )
    rooms = {
        TEST_ROWS: _Room(start, most_n, have, 0),
        **({} if n is None else {LABELS: _Room(start, start, have, more)}),
        BOTH: _Room(start, most_n, have, more),
    }
    has_signal, parts = _shows_signal(nodes), {}
    for option, room in rooms.items():
        size, counts = _solve(forecast, allowed, room, label_cost)
        widths = (
            forecast.widths(size, counts)
            if has_signal
            else [forecast.width(k, np.inf) for k in range(len(have))]
        )
        reachable = bool(np.asarray(widths)[counted].max() <= width * 1.005)
        parts[option] = pd.DataFrame(
            {"option": option, "reachable": reachable, "test_rows": size, "class": labels, "labelled": counts}
        ).assign(more_labels=counts - have, width=widths)
    return Plan.of(
        pd.concat(parts.values()),
        "plan",
        advice=_advice(parts, counted, width, n, has_signal),
        target=float(width),
        curves=_curves(forecast, counted, parts),
    )


def _curves(forecast: Forecast, counted: Array, parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    sizes = [part["test_rows"].iloc[0] for part in parts.values() if part["reachable"].all()] or [1000]
    grid = np.unique(np.geomspace(max(min(sizes) / 10, 1), max(sizes) * 10, 12).round().astype(int))
    designs = {
        tuple(p["labelled"]) for option, p in parts.items() if option == TEST_ROWS or p["reachable"].all()
    }
    records = []
    for counts in sorted(designs, key=sum):
        for size in grid:
            variances = forecast.noise(size, np.array(counts)).variance(size, np.array(counts))
            k = int(np.where(counted, variances, -1).argmax())
            records.append((sum(counts), size, forecast.width(k, np.sqrt(variances[k]))))
    return pd.DataFrame(records, columns=["labelled", "test_rows", "width"])


def _labels_in_words(part: pd.DataFrame) -> str:
    asked = part[part["more_labels"] > 0].sort_values("more_labels", ascending=False)
    each = [
        f"{count:,} of class {listed([label])}"
        for label, count in zip(asked["class"], asked["more_labels"], strict=True)
    ]
    rest = f", and the rest over {len(each) - 4} more" if len(each) > 4 else ""
    return f"{asked['more_labels'].sum():,} more labels ({', '.join(each[:4])}{rest})"


def _advice(
    parts: dict[str, pd.DataFrame], counted: Array, width: float, n: int | None, has_signal: bool
) -> str:
    def best(option: str) -> str:
        return f"{parts[option]['width'].to_numpy()[counted].max():.3g}"

    def rows(option: str) -> str:
        return f"{parts[option]['test_rows'].iloc[0]:,} test rows"

    reached = {option: part["reachable"].all() for option, part in parts.items()}
    if not any(reached.values()):
        why = (
            f"even {rows(BOTH)} and {parts[BOTH]['labelled'].sum():,} labels would give {best(BOTH)}"
            if has_signal
            else "the labelled rows do not show that they tell every class from the others"
        )
        return f"A width of {width:g} cannot be reached with these features: {why}."
    if reached[TEST_ROWS] and parts[TEST_ROWS]["test_rows"].iloc[0] == n:
        return (
            f"The {rows(TEST_ROWS)} and the labels that you have already give a width of {best(TEST_ROWS)}."
        )
    sentences = [
        f"With the labels that you have, a width of {width:g} takes {rows(TEST_ROWS)}."
        if reached[TEST_ROWS]
        else f"More test rows alone cannot reach a width of {width:g}: {rows(TEST_ROWS)} give {best(TEST_ROWS)}."
    ]
    if LABELS in parts:
        sentences.append(
            f"With your {rows(LABELS)}, it takes {_labels_in_words(parts[LABELS])}."
            if reached[LABELS]
            else f"More labels alone cannot reach it: with your {rows(LABELS)} the width stays at {best(LABELS)}."
        )
    if reached[BOTH] and parts[BOTH]["more_labels"].any() and parts[BOTH]["test_rows"].iloc[0] != n:
        sentences.append(f"The cheapest way is {rows(BOTH)} and {_labels_in_words(parts[BOTH])}.")
    return " ".join(sentences)
