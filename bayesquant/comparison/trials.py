"""A study's two kinds of task: fitting methods to a labelled set, and trying them on a batch of bags."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from bayesquant.comparison import measures
from bayesquant.comparison.baseline import Baseline, score_rows
from bayesquant.comparison.checkpoint import Record
from bayesquant.comparison.entrants import Answer, ask, is_ours, seeded_copy
from bayesquant.comparison.isolation import Outcome, isolated
from bayesquant.comparison.plan import Bag
from bayesquant.densities.fitted import Densities, fit_densities
from bayesquant.inputs.rows import take_rows
from bayesquant.support.types import Array
from bayesquant.validation.columns import identifier_columns, without_columns
from bayesquant.validation.nodes import Nodes, bound_per_row

NOMINAL_LEVELS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Settings:
    classes: pd.Index
    own_share: bool
    level: float
    n_resamples: int
    seed: int

    def seed_for(self, *place: int) -> int:
        """A seed that depends on the place in the study, and not on which other methods are in it."""
        return int(np.random.SeedSequence([self.seed, *place]).generate_state(1)[0])


@dataclass(frozen=True)
class Team:
    """Methods fitted to one labelled set, which all read raw rows or all read one classifier's scores."""

    methods: dict[str, Any]
    outcomes: dict[str, Outcome]
    bags: list[Bag] = field(default_factory=list)
    table: Any = None  # what the bags' positions refer to
    nodes: Nodes | None = None  # for the Cramér-Rao bound

    def batch(self, part: slice) -> "Team":
        """With only some bags, which carry their own rows, so that little is sent to a worker."""
        bags = [replace(bag, rows=None, table=bag.of(self.table)) for bag in self.bags[part]]
        return replace(self, bags=bags, table=None)


def _without_identifiers(X: Any, bags: list[Bag]) -> tuple[Any, list[Bag]]:
    found = identifier_columns(X)
    bags = [
        bag if bag.table is None else replace(bag, table=without_columns(bag.table, found)) for bag in bags
    ]
    return without_columns(X, found), bags


def score_bags(densities: Densities, X: Any, bags: list[Bag]) -> tuple[list[Bag], Array | None]:
    """The same bags over a table of scores, in which a row of many bags is scored once."""
    positions = [bag.rows for bag in bags if bag.rows is not None]
    if not positions:
        return [replace(bag, table=score_rows(densities, bag.table)) for bag in bags], None
    used = np.unique(np.concatenate(positions))
    renumbered = [
        replace(bag, rows=used.searchsorted(rows)) for bag, rows in zip(bags, positions, strict=True)
    ]
    return renumbered, score_rows(densities, take_rows(X, used))


@dataclass(frozen=True)
class Fitting:
    """Fits one group of methods, which share an estimator if there are several."""

    settings: Settings
    labelled_set: int
    methods: dict[str, Any]
    X: Any
    labelled: Array
    y: Array  # of the labelled rows
    bags: list[Bag]

    def run(self) -> Team:
        seed, first = self.settings.seed_for(1, self.labelled_set), next(iter(self.methods.values()))
        # Shuffled, since other libraries' folds may follow the rows' order.
        order = np.random.default_rng(seed).permutation(len(self.labelled))
        labelled, y = self.labelled[order], self.y[order]
        rows, bags, table, shared = take_rows(self.X, labelled), self.bags, self.X, Outcome()
        if is_ours(first) and not isinstance(first.estimator, str):
            with isolated(seed) as shared:
                if first.estimator is None:
                    table, bags = _without_identifiers(table, bags)
                densities = fit_densities(first.estimator, take_rows(table, labelled), y, seed)
                rows, (bags, table) = densities.labelled_scores, score_bags(densities, table, bags)
            if shared.error:
                return Team({}, dict.fromkeys(self.methods, shared))

        fitted, outcomes = {}, {}
        for name, method in self.methods.items():
            with isolated(seed) as own:
                fitted[name] = self._fit(method, rows, y, seed)
            outcomes[name] = shared.then(own)
        if not (is_ours(first) and fitted):
            return Team(fitted, outcomes, bags, table)
        nodes = Nodes.held_out(next(iter(fitted.values())).densities_)
        return Team(fitted, outcomes, bags, table, nodes)

    def _fit(self, method: Any, rows: Any, y: Array, seed: int) -> Any:
        if is_ours(method):
            estimator = method.estimator if isinstance(method.estimator, str) else "precomputed"
            twin = clone(method).set_params(estimator=estimator, random_state=seed)
        else:
            twin = seeded_copy(method, seed)
        twin.fit(rows, y.copy())
        if self.settings.n_resamples and isinstance(twin, Baseline):
            twin._relearn(self.settings.n_resamples)
        return twin


@dataclass(frozen=True)
class Batch:
    """Tries every method on a few of one labelled set's bags."""

    settings: Settings
    labelled_set: int
    first_trial: int
    bags: list[Bag]
    teams: list[Team]

    def run(self) -> list[Record]:
        records: list[Record] = [
            {
                "trial": self.first_trial + number,
                "labelled_set": self.labelled_set,
                "size": bag.size,
                "true": bag.truth.tolist(),
                "bound": self._bound(bag),
                "methods": {},
            }
            for number, bag in enumerate(self.bags)
        ]
        for team in self.teams:
            for name, fit in team.outcomes.items():
                method = team.methods.get(name)
                if not is_ours(method):
                    # A method that changes as it predicts must start each batch alike, in any process.
                    with suppress(TypeError):  # such as one that opened a connection when it was fitted
                        method = copy.deepcopy(method)
                for number, record in enumerate(records):
                    result: Record = (
                        {"error": fit.error} if fit.error else self._try(method, team.bags[number], record)
                    )
                    result["warning"] = result.get("warning") or fit.warning
                    record["methods"][name] = result | {"fit_seconds": fit.seconds}
        return records

    def _try(self, method: Any, bag: Bag, record: Record) -> Record:
        settings, answer = self.settings, None
        seed = settings.seed_for(2, record["trial"])
        rows = bag.table if is_ours(method) else copy.deepcopy(bag.table)
        with isolated(seed) as outcome:
            answer = ask(method, rows, settings.classes, settings.own_share, settings.n_resamples)
        return vars(outcome) | ({} if answer is None else _judged(answer, bag.truth, settings.level))

    def _bound(self, bag: Bag) -> float | None:
        """The least Cramér-Rao bound among the study's estimators, averaged over the classes."""
        bounds = [bound_per_row(team.nodes, bag.truth)[0].mean() for team in self.teams if team.nodes]
        if not np.isfinite(least := min(bounds, default=np.inf)):
            return None
        # A bag's own shares are spared the noise of its being drawn.
        spared = np.mean(bag.truth * (1 - bag.truth)) * self.settings.own_share
        return float(max(least - spared, 0) / bag.size)


def _judged(answer: Answer, truth: Array, level: float) -> Record:
    """All that is kept of an answer. Its draws are too many."""
    record: Record = {"estimate": answer.estimate.tolist()}
    if answer.draws is not None:
        lower, upper = answer.intervals((level, *NOMINAL_LEVELS)).swapaxes(0, 1)
        record |= {
            "lower": lower[0].tolist(),
            "upper": upper[0].tolist(),
            "crps": float(measures.crps(truth, answer.draws)),
            "coverages": measures.coverage(truth, lower[1:], upper[1:]).tolist(),
            "widths": measures.width(lower[1:], upper[1:]).tolist(),
        }
    return record
