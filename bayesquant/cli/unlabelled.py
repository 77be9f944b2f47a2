"""The test file, parsed once and kept on disk in chunks, so that memory does not grow with its width."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from bayesquant.cli.console import say
from bayesquant.cli.numbers import NumberReader
from bayesquant.cli.options import Columns, Source
from bayesquant.cli.readers import Reader
from bayesquant.cli.spelling import Vocabulary, as_groups
from bayesquant.cli.table import Table, open_table
from bayesquant.inputs.design import check_group_count
from bayesquant.support.types import Array


@dataclass(frozen=True)
class Unlabelled:
    X: Callable[[], Iterator[pd.DataFrame]]
    groups: pd.Categorical | None
    weights: Array | None


@contextmanager
def read_unlabelled(source: Source, columns: Columns, reader: Reader) -> Iterator[Unlabelled]:
    extras = [name for name in (columns.group, columns.weight) if name is not None]
    with tempfile.TemporaryDirectory(prefix="bayesquant-") as scratch:
        with open_table(source, [*reader.names, *extras]) as table:
            advice = (
                "" if columns.inputs else "The labelled file has it; choose shared columns with --features."
            )
            for name in reader.names:
                table.find(name, advice)
            test = _read(table, columns, reader, extras, Path(scratch))
        yield test


def _read(table: Table, columns: Columns, reader: Reader, extras: list[str], scratch: Path) -> Unlabelled:
    convert, numbers, vocabulary = reader.converter(table), NumberReader(table), Vocabulary()
    chunks: list[Path] = []
    codes, weights, n_rows = [], [], 0
    is_filled = pd.Series(False, reader.names)
    for rows in table.batches([*reader.names, *extras]):
        chunks.append(scratch / f"{len(chunks)}.arrow")
        convert(rows[reader.names]).reset_index(drop=True).to_feather(chunks[-1], compression="uncompressed")
        is_filled |= (rows[reader.names] != "").any()
        n_rows += len(rows)
        if columns.group is not None:
            group = rows[columns.group]
            table.refuse(group, group == "", ", where a group is needed. Fill it in or drop the row.")
            codes.append(vocabulary.encode(group))
            check_group_count(len(vocabulary.codes), 2)
        if columns.weight is not None:
            weights.append(numbers.read(rows[columns.weight], gaps=False).to_numpy())
            table.refuse(rows[columns.weight], weights[-1] < 0, ", but a weight cannot be negative.")
    if not is_filled.all():
        raise ValueError(f"In {table.source.path}, column {is_filled.idxmin()!r} has no values.")
    vocabulary.report_merges(str(columns.group))
    say(f"Read {n_rows:,} test rows.")
    return Unlabelled(
        lambda: map(pd.read_feather, chunks),
        as_groups(np.concatenate(codes), vocabulary.names()) if codes else None,
        np.concatenate(weights) if weights else None,
    )
