"""Plots of a posterior and of its check."""

from typing import TYPE_CHECKING, Any

import matplotlib.dates as mdates
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from bayesquant.support.plotting import MAIN, MUTED, SECOND, axes
from bayesquant.support.text import listed, plot_text

if TYPE_CHECKING:
    from bayesquant.posterior.estimate import Estimate

MOST_FOREST_ROWS = 120  # beyond this, rows go unnamed


def plot(
    estimate: "Estimate", kind: str | None, level: float, classes: list[Any] | None, ax: Axes | None
) -> Axes:
    grouped, labels = estimate.groups is not None, list(estimate.classes)
    kind = kind or ("forest" if grouped or len(labels) > 6 else "density")
    drawers = {"density": _density, "forest": _forest, "simplex": _simplex, "band": _band}
    if kind not in drawers:
        raise ValueError(f"kind must be one of {listed(drawers)}, not {kind!r}.")
    if kind in ("density", "simplex") and grouped:
        raise ValueError(f"A {kind} plot shows one test set. With groups, use 'forest' or 'band'.")
    if kind == "band" and not grouped:
        raise ValueError("A band plot runs over groups, and this posterior has none.")
    if classes is None:
        classes = labels[1:] if grouped and len(labels) == 2 else labels
    if unknown := [label for label in classes if label not in labels]:
        raise ValueError(f"There is no class {listed(unknown)}; the classes are {listed(labels)}.")
    return drawers[kind](estimate, level, [labels.index(label) for label in classes], ax)


def _limits(estimate: "Estimate", level: float) -> tuple[Any, Any, Any]:
    """Mean, lower and upper, each (groups, classes)."""
    table = np.column_stack([estimate.mean, estimate.interval(level)]).reshape(-1, len(estimate.classes), 3)
    return table[..., 0], table[..., 1], table[..., 2]


def _label_values(estimate: "Estimate", axis: Any, detail: str) -> None:
    axis.set_label_text(f"{plot_text(estimate.name)} ({detail})")
    if not estimate.name.startswith("ratio"):
        axis.set_major_formatter(PercentFormatter(1))


def _class_legend(ax: Axes) -> None:
    ax.legend(title="class", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _density(estimate: "Estimate", level: float, shown: list[int], ax: Axes | None) -> Axes:
    ax, (_, lower, upper) = axes(ax), _limits(estimate, level)
    for k in shown:
        x, height, _ = array_stats.kde(estimate.draws[:, k].copy(), bw_fct=1.5)
        (line,) = ax.plot(x, height, label=plot_text(estimate.classes[k]))
        ax.fill_between(
            x, height, where=(x >= lower[0, k]) & (x <= upper[0, k]), color=line.get_color(), alpha=0.25
        )
    ax.set(yticks=[], ylim=(0, None))
    ax.spines["left"].set_visible(False)
    _label_values(estimate, ax.xaxis, f"{level:.0%} interval shaded")
    _class_legend(ax)
    return ax


def _forest(estimate: "Estimate", level: float, shown: list[int], ax: Axes | None) -> Axes:
    mean, lower, upper = (values[:, shown] for values in _limits(estimate, level))
    names = estimate.groups
    if names is None:
        names, mean, lower, upper = estimate.classes[shown], mean.T, lower.T, upper.T
    ax = axes(ax, (6.4, float(np.clip(1.2 + len(names) * (0.16 + 0.07 * mean.shape[1]), 2, 24))))
    for series in range(mean.shape[1]):
        y = np.arange(len(names)) + 0.7 * ((series + 0.5) / mean.shape[1] - 0.5)
        colour = f"C{series}" if mean.shape[1] > 1 else MAIN
        ax.hlines(y, lower[:, series], upper[:, series], color=colour)
        ax.plot(
            mean[:, series],
            y,
            "o",
            color=colour,
            markersize=4,
            label=plot_text(estimate.classes[shown[series]]),
        )
    step = -(-len(names) // MOST_FOREST_ROWS)
    ax.set_yticks(np.arange(len(names))[::step], [plot_text(name) for name in names[::step]])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.3)
    _label_values(estimate, ax.xaxis, f"mean and {level:.0%} interval")
    if estimate.groups is not None:
        _class_legend(ax)
    return ax


def _band(estimate: "Estimate", level: float, shown: list[int], ax: Axes | None) -> Axes:
    ax, (mean, lower, upper) = axes(ax, (7.2, 3.8)), _limits(estimate, level)
    x: Any = estimate.groups
    if isinstance(x, pd.PeriodIndex) or x.inferred_type == "date":
        x = x.to_timestamp() if isinstance(x, pd.PeriodIndex) else pd.DatetimeIndex(x)
    if isinstance(x, pd.DatetimeIndex):
        locator = mdates.AutoDateLocator()
        ax.xaxis.set(major_locator=locator, major_formatter=mdates.ConciseDateFormatter(locator))
    elif not pd.api.types.is_any_real_numeric_dtype(x):
        step = -(-len(x) // 10)
        ax.set_xticks(
            np.arange(len(x))[::step], [plot_text(name) for name in x[::step]], rotation=30, ha="right"
        )
        x = np.arange(len(x))
    for k in shown:
        (line,) = ax.plot(x, mean[:, k], marker=".", markersize=4, label=plot_text(estimate.classes[k]))
        ax.fill_between(x, lower[:, k], upper[:, k], color=line.get_color(), alpha=0.2, linewidth=0)
    _label_values(estimate, ax.yaxis, f"{level:.0%} band")
    _class_legend(ax)
    return ax


def _simplex(estimate: "Estimate", level: float, shown: list[int], ax: Axes | None) -> Axes:
    if len(estimate.classes) != 3 or not np.allclose(estimate.draws.sum(axis=1), 1):
        raise ValueError(
            f"A simplex plot shows the shares of three classes, and there are {len(estimate.classes)}."
        )
    ax, corners = axes(ax, (5, 4.6)), np.array([[0, 0], [1, 0], [0.5, np.sqrt(0.75)]])
    for k, corner in enumerate(corners):
        others = np.delete(corners, k, axis=0)
        for share in (0, 0.2, 0.4, 0.6, 0.8):
            ax.plot(*(share * corner + (1 - share) * others).T, color=MUTED, linewidth=0.3 if share else 1)
        text = f"{plot_text(estimate.classes[k])}\n{estimate.mean.iloc[k]:.1%}"
        ax.text(
            corner[0],
            corner[1] + (0.02 if k == 2 else -0.02),
            text,
            ha="center",
            va="bottom" if k == 2 else "top",
        )
    ax.plot(*(estimate.draws @ corners).T, ".", color=MAIN, alpha=0.15, markersize=2, rasterized=True)
    ax.plot(*(estimate.mean.to_numpy() @ corners), "+", color=SECOND, markersize=9)
    ax.set(aspect="equal", xlim=(-0.12, 1.12), ylim=(-0.12, 1))
    ax.set_axis_off()
    return ax


def plot_check(table: pd.DataFrame, p_value: float, ax: Axes | None) -> Axes:
    if table.empty:
        raise ValueError("No check was possible, so there is nothing to plot.")
    ax, x = axes(ax), np.arange(len(table))
    ax.bar(x, table["observed"], color=MAIN, alpha=0.5, label="observed")
    ax.errorbar(
        x, table["expected"], 2 * table["sd"], fmt="o", color=SECOND, capsize=4, label="expected, ± 2 sd"
    )
    ax.set_xticks(x, [plot_text(name) for name in table.index])
    ax.set(xlabel=table.index.name, ylabel="share of test rows", ylim=(0, None))
    ax.set_title(
        "No check is possible" if np.isnan(p_value) else f"Mixture check: p = {max(p_value, 1e-16):.2g}"
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax
