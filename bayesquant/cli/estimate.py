"""`bayesquant estimate`: two files in, shares with intervals out."""

from pathlib import Path
from typing import Any

from bayesquant.cli.console import say
from bayesquant.cli.labelled import read_labelled
from bayesquant.cli.options import Columns, Format, Source
from bayesquant.cli.output import say_verdict, show_estimate, writing
from bayesquant.cli.unlabelled import read_unlabelled
from bayesquant.inputs.settings import read_level
from bayesquant.quantifier import BayesianQuantifier
from bayesquant.support.text import listed


def run(
    labelled_file: Source,
    test_file: Source,
    columns: Columns,
    *,
    trend: bool,
    level: float,
    prior: float,
    sampler: str,
    seed: int,
    form: Format,
    save: Path | None,
    report: Path | None,
) -> None:
    read_level(level)
    if trend and columns.group is None:
        raise ValueError("--trend needs --group: the column of dates or numbers that the trend runs over.")
    with writing([save, report], [labelled_file.path, test_file.path]) as (saved, page):
        labelled = read_labelled(labelled_file, columns)
        with read_unlabelled(test_file, columns, labelled.reader) as test:
            if trend and test.groups is not None and test.groups.categories.dtype == "str":
                raise ValueError(
                    f"--trend needs dates, such as 2024-01-31, or numbers in column {columns.group!r}; "
                    f"it holds {listed(test.groups.categories, 3)}."
                )
            quantifier = BayesianQuantifier(
                labelled.estimator, prior=prior, sampler=sampler, random_state=seed
            )
            quantifier.fit(labelled.X, labelled.y)
            say(f"Densities: {quantifier.description_}.")
            posterior = quantifier.posterior(test.X, groups=test.groups, sample_weight=test.weights)
            if trend:
                from bayesquant import pooling

                posterior = pooling.trend(posterior)
            say_verdict(posterior)
            if saved is not None:
                posterior.save(saved)
            if page is not None:
                from bayesquant.report import write_report

                design: dict[str, Any] = {"groups": test.groups, "sample_weight": test.weights}
                write_report(quantifier, test.X, page, posterior=posterior, level=level, **design)
        show_estimate(posterior, level, form)
