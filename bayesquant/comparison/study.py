"""The result of a comparison study."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesquant.comparison import measures
from bayesquant.comparison.checkpoint import Record
from bayesquant.comparison.ranking import clustered_mean, independent_units, rank
from bayesquant.comparison.tables import tabulate_study
from bayesquant.comparison.trials import Settings
from bayesquant.inputs.settings import read_level
from bayesquant.support.text import listed, notebook_html, percent, printable
from bayesquant.support.types import Array
from bayesquant.validation.brier import shown_classes
from bayesquant.validation.settings import as_list

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Study:
    """What `compare_methods` found. Printing it shows the ranking.

    Attributes
    ----------
    trials
        One row for each method and bag: its labelled set, its shift from the labelled class mix (total
        variation), every measure, the Cramér-Rao `bound`, times, and any `error` or `warning`.
    estimates
        One row for each method, bag and class: `true`, `estimate`, `lower` and `upper`.
    methods, classes, level
        The methods' names, the sorted labels, and the level at which intervals were judged.
    seed
        The `random_state` that repeats the study.
    """

    def __init__(
        self,
        records: list[Record],
        methods: list[str],
        settings: Settings,
        labelled_mix: Array,
        order: Array | None,
    ) -> None:
        self.methods, self.classes = methods, settings.classes
        self.level, self.seed = settings.level, settings.seed
        self.trials, self.estimates, self._by_level = tabulate_study(
            records, methods, settings, labelled_mix, order
        )

    def _losses(self) -> list[str]:
        return [name for name in (*measures.POINT_LOSSES, *measures.INTERVAL_LOSSES) if name in self.trials]

    def _read_measure(self, measure: str, allowed: list[str]) -> str:
        if measure not in allowed:
            hints = {
                "match_distance": " For the match distance, give the study a class_order.",
                "coverage": " The interval score weighs coverage against width.",
            }
            raise ValueError(
                f"measure must be one of {listed(allowed, 20)}, not {measure!r}.{hints.get(measure, '')}"
            )
        self._check_measured(measure)
        return measure

    def _check_measured(self, measure: str) -> None:
        if self.trials[measure].isna().all():
            raise ValueError(
                f"No method gave intervals, which {measure} needs. Add 'Bayesian', or n_resamples=."
            )

    def ranking(self, measure: str = "absolute_error", level: float = 0.95) -> pd.DataFrame:
        """The methods from best to worst by a loss, each compared with the best on the same bags.

        `behind_best` is the mean paired difference, and `lower` and `upper` bound it for all methods at once
        with confidence `level`. Labelled sets count as the independent units; with only one, the bags do, and
        the result holds for that labelled set alone. Methods with more `failed` trials rank last, since the
        trials that they missed may be the hard ones.
        """
        return rank(
            self.trials, self._read_measure(measure, [*self._losses(), "width", "seconds"]), read_level(level)
        )

    def summary(self) -> pd.DataFrame:
        """Every measure's mean for each method, in the order of the ranking by absolute error.

        `bias` is the classes' mean absolute bias. `efficiency` is the Cramér-Rao bound over the mean squared
        error. `seconds` is the time for a bag. `fit_seconds` is that for a labelled set, in which each method
        that shares a classifier is charged in full for fitting it and for scoring the test rows.
        """
        by_method, units = self.trials.groupby("method", sort=False), independent_units(self.trials)
        table = by_method[[*self._losses(), "coverage", "width", "seconds", "fit_seconds"]].mean()
        coverage_se = by_method["coverage"].agg(lambda covered: clustered_mean(covered, units)[1])
        table.insert(table.columns.get_loc("width"), "coverage_se", coverage_se)
        bounded = self.trials.dropna(subset=["bound", "squared_error"]).groupby("method")
        at = table.columns.get_loc("interval_score")
        table.insert(at, "efficiency", bounded["bound"].mean() / bounded["squared_error"].mean())
        table.insert(at, "bias", self.bias().abs().mean(axis=1))
        table["failed"], table["warned"] = by_method["failed"].sum(), by_method["warning"].count()
        return table.loc[self.ranking().index]

    def bias(self) -> pd.DataFrame:
        """The mean of estimate minus truth, for each method (rows) and class (columns)."""
        errors = self.estimates.assign(error=self.estimates["estimate"] - self.estimates["true"])
        return errors.pivot_table("error", "method", "class", dropna=False).reindex(
            pd.Index(self.methods, name="method"), columns=self.classes
        )

    def calibration(self) -> pd.DataFrame:
        """Coverage, its standard error and width at several nominal levels, for methods with intervals."""
        units = independent_units(self._by_level)
        rows = [
            (*key, *clustered_mean(part["coverage"], units)[:2], part["width"].mean())
            for key, part in self._by_level.groupby(["method", "level"], sort=False)
        ]
        return pd.DataFrame(rows, columns=["method", "level", "coverage", "se", "width"])

    def plot_estimates(
        self, *, methods: list[str] | None = None, classes: list[Any] | None = None
    ) -> "Figure":
        """True against estimated prevalence, in a panel a method. Of two classes, the second is shown."""
        from bayesquant.comparison import plots

        shown = self.classes[shown_classes(self.classes)] if classes is None else as_list(classes, "classes")
        if unknown := [label for label in shown if label not in self.classes]:
            raise ValueError(f"There is no class {listed(unknown)}; they are {listed(self.classes)}.")
        return plots.estimates(self._rows_of(self.estimates[self.estimates["class"].isin(shown)], methods))

    def plot_shift(
        self, measure: str = "absolute_error", *, methods: list[str] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """A measure against the amount of shift from the labelled class mix."""
        from bayesquant.comparison import plots

        measure = self._read_measure(measure, [*self._losses(), "coverage", "width"])
        return plots.by_shift(self._rows_of(self.trials, methods), measure, self.methods, ax)

    def plot_coverage(self, *, methods: list[str] | None = None, ax: "Axes | None" = None) -> "Axes":
        """Coverage against the nominal level, with bars of two standard errors."""
        from bayesquant.comparison import plots

        self._check_measured("coverage")
        return plots.coverage(self._rows_of(self.calibration(), methods), self.methods, ax)

    def plot_width(self, *, methods: list[str] | None = None, ax: "Axes | None" = None) -> "Axes":
        """Width against coverage over the nominal levels, with the study's own level marked."""
        from bayesquant.comparison import plots

        self._check_measured("coverage")
        return plots.width(
            self._rows_of(self.calibration(), methods), self.summary(), self.level, self.methods, ax
        )

    def _rows_of(self, table: pd.DataFrame, methods: list[str] | None) -> pd.DataFrame:
        wanted = self.methods if methods is None else as_list(methods, "methods")
        if unknown := [name for name in wanted if name not in self.methods]:
            raise ValueError(f"The study has no method {listed(unknown)}; it has {listed(self.methods, 20)}.")
        return table[table["method"].isin(wanted)]

    def _display(self) -> tuple[str, pd.DataFrame, list[str]]:
        n_bags, n_sets = self.trials["trial"].nunique(), self.trials["labelled_set"].nunique()
        heading = f"Methods ranked by absolute error (bags: {n_bags:,}; labelled sets: {n_sets:,})"
        ranking, summary = self.ranking(), self.summary()
        table = ranking[["absolute_error", "behind_best", "lower", "upper", "clearly_worse"]]
        table = table.join(summary[["coverage", "width"]].dropna(axis=1, how="all"))
        notes = ["lower and upper bound behind_best for all methods at once, with 95% confidence."]
        if "coverage" in table:
            notes.append(f"coverage and width are of {percent(self.level)} intervals.")
        if n_sets == 1:
            notes.append(
                "With one labelled set, neither the bounds nor coverage allow for the luck of its draw."
            )
        for column, verb in (("error", "failed"), ("warning", "warned")):
            for name, messages in self.trials.dropna(subset=column).groupby("method", sort=False)[column]:
                first = messages.iloc[0].splitlines()[0][:200]
                notes.append(printable(f"{name} {verb} on {len(messages):,} of {n_bags:,} bags. {first}"))
        return heading, table.rename(index=printable), notes

    def __repr__(self) -> str:
        heading, table, notes = self._display()
        return "\n".join([heading, table.to_string(float_format="{:.4f}".format, na_rep=""), *notes])

    def _repr_html_(self) -> str:
        heading, table, notes = self._display()
        return notebook_html(heading, table.to_html(float_format="{:.4f}".format, na_rep=""), notes)
