"""`bayesquant compare` and `bayesquant plan`: questions that the labelled file can answer alone."""

import csv
import io
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from bayesquant.cli.console import say
from bayesquant.cli.labelled import read_labelled
from bayesquant.cli.options import Columns, Format, Source, read_share, split
from bayesquant.cli.output import show, write
from bayesquant.cli.spelling import key
from bayesquant.quantifier import BayesianQuantifier
from bayesquant.support.text import listed, printable

METHOD_MEASURES = ["absolute_error", "bias", "coverage", "width", "interval_score", "failed"]


def _read_prevalence(text: str | None, y: pd.Series) -> dict[Any, float] | None:
    """Shares given as A=0.1,B=0.9. One class may be left out, and takes the rest."""
    if text is None:
        return None
    classes, shares = {key(str(label)): label for label in y.unique().tolist()}, {}
    for entry in split(text, "--prevalence"):
        name, _, share = entry.rpartition("=")
        if key(name) not in classes:
            raise ValueError(
                f"--prevalence takes CLASS=SHARE for the classes {listed(classes.values())}, not {entry!r}."
            )
        if classes[key(name)] in shares:
            raise ValueError(f"--prevalence gives class {name!r} more than one share: {text!r}.")
        shares[classes[key(name)]] = read_share(share, "--prevalence")
    rest = [label for label in classes.values() if label not in shares]
    if len(rest) > 1 or sum(shares.values()) > 1.001:
        raise ValueError(
            f"--prevalence needs shares that sum to 1, for every class or all but one; got {text!r}."
        )
    return shares | {label: max(1 - sum(shares.values()), 0) for label in rest}


def _read_sets(entries: Sequence[str]) -> dict[str, list[str]]:
    sets = {}
    for entry in entries:
        name, _, names = entry.partition("=")
        sets[name] = split(names or name, "--set")
    if len(sets) < max(len(entries), 2):
        raise ValueError(
            "Give --set two times or more, with different names, as in --set cheap=A --set all=A,B."
        )
    return sets


def compare_sets(
    source: Source,
    columns: Columns,
    entries: Sequence[str],
    *,
    prevalence: str | None,
    rows: int | None,
    level: float,
    seed: int,
    form: Format,
) -> None:
    from bayesquant.validation import compare_feature_sets

    if columns.inputs:
        raise ValueError(
            "--set names the columns itself. Leave out --features, --text, --scores and --predictions."
        )
    sets = _read_sets(entries)
    distinct = {key(name): name for names in sets.values() for name in names}
    csv.writer(features := io.StringIO()).writerow(distinct.values())
    labelled = read_labelled(source, replace(columns, features=features.getvalue()))
    spelling = dict(zip(distinct, labelled.X.columns, strict=True))
    ranking = compare_feature_sets(
        labelled.X,
        labelled.y,
        {name: [spelling[key(column)] for column in names] for name, names in sets.items()},
        prevalence=_read_prevalence(prevalence, labelled.y),
        n=rows or 1000,
        level=level,
        random_state=seed,
        progress=_has_audience(),
    )
    if form != "table":
        show(pd.DataFrame(ranking), form)
        return
    brief = ranking[["rank", "feature_set", "auc", "brier_test", "width", "effective_size", "verdict"]]
    show(brief.assign(effective_size=brief["effective_size"].round().astype(int)), form, percent=["width"])
    write("")
    for name, explanation in zip(ranking["feature_set"][1:], ranking["explanation"][1:], strict=True):
        write(printable(f"Against {name!r}: {explanation}"))


def compare_methods(
    source: Source,
    columns: Columns,
    methods: str | None,
    *,
    bags: int,
    rows: int | None,
    level: float,
    seed: int,
    form: Format,
) -> None:
    from bayesquant import comparison

    labelled = read_labelled(source, columns)
    study = comparison.compare_methods(
        labelled.X,
        labelled.y,
        split(methods, "--methods") or None,
        estimator=labelled.estimator,
        protocol=comparison.Uniform(n_bags=bags, size=rows, n_labelled_sets=min(bags, 10)),
        level=level,
        progress=_has_audience(),
        random_state=seed,
    )
    table = study.summary()[METHOD_MEASURES]
    ranking = study.ranking()[["behind_best", "lower", "upper"]]
    table = table.join(ranking.rename(columns={"lower": "behind_lower", "upper": "behind_upper"}))
    for method, error in study.trials.dropna(subset="error").groupby("method")["error"].first().items():
        say(f"Warning: {method} failed on some bags: {error}")
    shares = [name for name in table if name not in ("failed", "interval_score")]
    show(table.rename_axis("method").reset_index(), form, percent=shares)


def plan(
    source: Source,
    columns: Columns,
    width: str,
    *,
    prevalence: str | None,
    rows: int | None,
    label_cost: float,
    level: float,
    seed: int,
    form: Format,
) -> None:
    from bayesquant import validation

    target, labelled = read_share(width, "--width"), read_labelled(source, columns)
    shares = _read_prevalence(prevalence, labelled.y)
    quantifier = BayesianQuantifier(labelled.estimator, random_state=seed).fit(labelled.X, labelled.y)
    found = validation.plan(quantifier, target, shares, n=rows, level=level, label_cost=label_cost)
    if form == "table":
        write(f"{printable(found.advice)}\n")
    else:
        say(found.advice)
    show(pd.DataFrame(found), form, percent=["width"])


def _has_audience() -> bool:
    """Progress bars are for terminals, and would litter a log."""
    return sys.stderr.isatty()
