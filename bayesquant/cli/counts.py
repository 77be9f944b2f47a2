"""`bayesquant counts`: shares from a confusion table, or from a sensitivity and specificity."""

import re
from pathlib import Path

from bayesquant.cli.options import Format, read_share, split
from bayesquant.cli.output import say_verdict, show_estimate, writing
from bayesquant.direct import from_counts
from bayesquant.inputs.settings import read_level
from bayesquant.support.text import listed


def _read_rows(entries: list[str], option: str) -> tuple[list[str] | None, list[list[int]]]:
    """Rows of counts, each as 12,3 or as name=12,3, and their names if they have any."""
    names, rows = [], []
    for entry in (part for text in entries for part in text.split(";")):
        name, _, numbers = entry.rpartition("=")
        if not re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)+", numbers):
            raise ValueError(f"{option} takes whole numbers parted by commas, such as 399,2; not {entry!r}.")
        names.append(name.strip())
        rows.append([int(number) for number in numbers.split(",")])
    if len({len(row) for row in rows}) > 1:
        raise ValueError(f"Each row of {option} needs the same number of counts: {listed(rows)}.")
    if any(names) and not all(names):
        raise ValueError(f"Name every row of {option}, or none.")
    return names if any(names) else None, rows


def _read_rate(text: str | None, option: str) -> float | tuple[int, int] | None:
    """A rate known exactly, or the Beta posterior from a flat prior and so many right out of so many."""
    if text is None:
        return None
    if "/" not in text:
        return read_share(text, option)
    counts = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if counts is None or int(counts[1]) > int(counts[2]):
        raise ValueError(f"{option} takes a measured rate as right/tried, such as 103/122; not {text!r}.")
    return int(counts[1]) + 1, int(counts[2]) - int(counts[1]) + 1


def run(
    test: list[str],
    labelled: list[str] | None,
    sensitivity: str | None,
    specificity: str | None,
    classes: str | None,
    *,
    level: float,
    prior: float,
    sampler: str,
    seed: int,
    form: Format,
    save: Path | None,
) -> None:
    read_level(level)
    groups, counts = _read_rows(test, "--test")
    names, table = _read_rows(labelled, "--labelled") if labelled else (None, None)
    if names and classes:
        raise ValueError("Name the classes in --labelled or in --classes, not both.")
    with writing([save]) as (saved,):
        posterior = from_counts(
            table,
            counts if groups or len(counts) > 1 else counts[0],
            sensitivity=_read_rate(sensitivity, "--sensitivity"),
            specificity=_read_rate(specificity, "--specificity"),
            groups=groups,
            classes=names or split(classes, "--classes") or (None if table else ["negative", "positive"]),
            prior=prior,
            sampler=sampler,
            random_state=seed,
        )
        say_verdict(posterior)
        if saved is not None:
            posterior.save(saved)
        show_estimate(posterior, level, form)
