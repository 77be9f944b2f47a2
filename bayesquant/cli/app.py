"""The commands and their help. Each imports its work only when it runs, so that --help is quick."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from bayesquant.cli import options
from bayesquant.cli.options import Columns, Source

app = Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


def _show_version(wanted: bool) -> None:
    if wanted:
        from bayesquant import __version__

        print(f"bayesquant {__version__}")
        raise Exit


@app.callback()
def bayesquant(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """What share of an unlabelled test set is each class, and how sure can we be?"""


@app.command()
def estimate(
    labelled: options.LabelledFile,
    test: Annotated[Path, Argument(metavar="TEST", help="Rows whose class shares are wanted.")],
    label: options.Label,
    features: options.Features = None,
    text: options.Text = None,
    scores: options.Scores = None,
    predictions: options.Predictions = None,
    group: Annotated[
        str | None, Option(metavar="COLUMN", help="Estimate each value of this test column, such as a week.")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COLUMN", help="The test rows' survey weights.")] = None,
    trend: Annotated[bool, Option("--trend", help="Tie dated or numbered groups by a smooth trend.")] = False,
    form: options.OutputFormat = "table",
    seed: options.Seed = 0,
    save: options.Save = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Write a report in plain words.")] = None,
    level: options.Level = 0.95,
    prior: options.Prior = 1.0,
    sampler: options.Sampler = "auto",
    encoding: options.Encoding = "utf-8",
    test_encoding: Annotated[
        str | None, Option(metavar="NAME", help="The test file's, if it differs.")
    ] = None,
    decimal: options.Decimal = None,
    labelled_sheet: options.Sheet = None,
    test_sheet: options.Sheet = None,
) -> None:
    """Estimate each class's share of a test file.

    Files may be CSV, TSV, Parquet, JSON Lines or Excel, and text files may be compressed. Scores and
    predictions must come from a model that was not trained on the labelled rows.
    """
    from bayesquant.cli.estimate import run

    run(
        Source(labelled, encoding, decimal, labelled_sheet),
        Source(test, test_encoding or encoding, decimal, test_sheet),
        Columns(label, features, text, scores, predictions, group, weight),
        trend=trend,
        level=level,
        prior=prior,
        sampler=sampler,
        seed=seed,
        form=form,
        save=save,
        report=report,
    )


@app.command()
def counts(
    test: Annotated[
        list[str],
        Option(metavar="[GROUP=]N,N", help="How many test rows gave each output. Repeat it for groups."),
    ],
    labelled: Annotated[
        list[str] | None,
        Option(
            metavar="[CLASS=]N,N", help="How many labelled rows of a class gave each output. Once a class."
        ),
    ] = None,
    sensitivity: Annotated[
        str | None, Option(metavar="RATE", help="Positives called right: 0.96 if known, 103/122 if measured.")
    ] = None,
    specificity: Annotated[
        str | None, Option(metavar="RATE", help="Negatives called right, likewise.")
    ] = None,
    classes: Annotated[str | None, Option(metavar="A,B", help="Names for the classes, in order.")] = None,
    form: options.OutputFormat = "table",
    seed: options.Seed = 0,
    save: options.Save = None,
    level: options.Level = 0.95,
    prior: options.Prior = 1.0,
    sampler: options.Sampler = "auto",
) -> None:
    """Correct counts for a judge's or a test's errors.

    Give its confusion table, or its sensitivity and specificity with --test as NEGATIVES,POSITIVES.

    \b
    bayesquant counts --test 3280,50 --labelled healthy=399,2 --labelled infected=19,103
    bayesquant counts --test 127,23 --sensitivity 0.96 --specificity 0.89
    """
    from bayesquant.cli.counts import run

    run(
        test,
        labelled,
        sensitivity,
        specificity,
        classes,
        level=level,
        prior=prior,
        sampler=sampler,
        seed=seed,
        form=form,
        save=save,
    )


@app.command()
def compare(
    labelled: options.LabelledFile,
    label: options.Label,
    sets: Annotated[
        list[str] | None, Option("--set", metavar="NAME=A,B", help="A feature set to rank. Give two or more.")
    ] = None,
    prevalence: options.Prevalence = None,
    methods: Annotated[
        str | None,
        Option(metavar="A,B", help="The methods to rank, such as Bayesian,ACC,EMQ. By default all."),
    ] = None,
    bags: Annotated[
        int | None, Option(metavar="N", min=2, help="Test sets to try methods on; 100 by default.")
    ] = None,
    test_rows: Annotated[int | None, Option(metavar="N", min=1, help="The size of a test set.")] = None,
    features: options.Features = None,
    text: options.Text = None,
    scores: options.Scores = None,
    predictions: options.Predictions = None,
    form: options.OutputFormat = "table",
    seed: options.Seed = 0,
    level: options.Level = 0.95,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    labelled_sheet: options.Sheet = None,
) -> None:
    """Rank feature sets, or methods, on a labelled file.

    With --set, it ranks sets of columns by the width of the intervals that they would give. Without, it ranks
    methods by their error on test sets of known shares, drawn from the file.
    """
    from bayesquant.cli.studies import compare_methods, compare_sets

    source = Source(labelled, encoding, decimal, labelled_sheet)
    columns = Columns(label, features, text, scores, predictions)
    if (sets and (methods or bags)) or (prevalence and not sets):
        raise ValueError(
            "--set and --prevalence compare feature sets; --methods and --bags compare methods. Choose one."
        )
    if sets:
        compare_sets(
            source, columns, sets, prevalence=prevalence, rows=test_rows, level=level, seed=seed, form=form
        )
    else:
        compare_methods(
            source, columns, methods, bags=bags or 100, rows=test_rows, level=level, seed=seed, form=form
        )


@app.command()
def plan(
    labelled: options.LabelledFile,
    label: options.Label,
    width: Annotated[
        str, Option(metavar="W", help="The interval's whole width: 0.04 for 2 points each way.")
    ],
    prevalence: options.Prevalence = None,
    test_rows: Annotated[int | None, Option(metavar="N", min=1, help="The test rows that you have.")] = None,
    label_cost: Annotated[
        float, Option(metavar="N", help="How many test rows cost as much as a label.")
    ] = 10,
    features: options.Features = None,
    text: options.Text = None,
    scores: options.Scores = None,
    predictions: options.Predictions = None,
    form: options.OutputFormat = "table",
    seed: options.Seed = 0,
    level: options.Level = 0.95,
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    labelled_sheet: options.Sheet = None,
) -> None:
    """Find the test rows and labels that a target width needs."""
    from bayesquant.cli import studies

    studies.plan(
        Source(labelled, encoding, decimal, labelled_sheet),
        Columns(label, features, text, scores, predictions),
        width,
        prevalence=prevalence,
        rows=test_rows,
        label_cost=label_cost,
        level=level,
        seed=seed,
        form=form,
    )


@app.command()
def demo(seed: options.Seed = 0) -> None:
    """Try it on real data where the truth is known."""
    from bayesquant.cli.demo import run

    run(seed)
