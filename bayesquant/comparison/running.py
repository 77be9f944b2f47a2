"""Running a comparison study."""

from collections.abc import Iterator
from importlib.metadata import version
from itertools import batched
from operator import methodcaller
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from tqdm import tqdm

from bayesquant.comparison.baseline import read_resamples
from bayesquant.comparison.checkpoint import Checkpoint, Record
from bayesquant.comparison.entrants import read_methods, sharing_groups
from bayesquant.comparison.fingerprints import fingerprint, row_hashes
from bayesquant.comparison.own_bags import Bags
from bayesquant.comparison.plan import Plan
from bayesquant.comparison.protocols import Protocol, Uniform
from bayesquant.comparison.study import Study
from bayesquant.comparison.trials import Batch, Fitting, Settings
from bayesquant.inputs.labels import as_column, read_labelled_rows
from bayesquant.inputs.rows import Layout
from bayesquant.inputs.settings import read_level, read_seed
from bayesquant.support.parallel import run_tasks
from bayesquant.support.text import listed
from bayesquant.support.types import Array, Seed
from bayesquant.validation.settings import read_n_jobs

BATCH = 5  # bags in a task, and so the most that an interruption costs each worker


def compare_methods(
    X: Any,
    y: Any,
    methods: Any = None,
    *,
    estimator: Any = None,
    protocol: Protocol | Bags | None = None,
    level: float = 0.95,
    n_resamples: int = 0,
    class_order: Any = None,
    checkpoint: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    random_state: Seed = None,
) -> Study:
    """Compare quantifiers on bags of known prevalence, drawn from a labelled table.

    Parameters
    ----------
    X, y
        The table and its labels. Each labelled set takes some of its rows, and its bags come from the rest.
    methods
        A list of built-in names (see `METHODS`) and of any objects with `fit` and `predict`, or a mapping
        from a name of your choice to either. By default every built-in method.
    estimator
        What the methods given by name use, as in `BayesianQuantifier`. Our methods with equal estimators
        fit and score it once between them.
    protocol
        `Uniform` (the default), `Natural`, `Dirichlet`, `Grid` or `Bags`.
    level
        The level at which intervals are judged.
    n_resamples
        If not 0, the baselines give bootstrap intervals from this many resamples.
    class_order
        The classes from lowest to highest, which adds the match distance. An ordered categorical y
        gives its own.
    checkpoint
        A folder that keeps finished trials. The same call resumes from it, and any other is refused.
    n_jobs
        Processes, as in joblib. The result is the same for any number, and on a Dask cluster under
        `joblib.parallel_config("dask")`.
    progress
        Whether to show a progress bar on standard error.
    random_state
        Seeds the labelled sets, the bags and the methods. It replaces the seeds of our own quantifiers.
    """
    X, labels, classes = read_labelled_rows(X, y)
    entrants, level = read_methods(methods, estimator, classes), read_level(level)
    protocol, order = read_protocol(protocol, Uniform()), read_class_order(class_order, y, classes)
    n_resamples = 0 if n_resamples == 0 else read_resamples(n_resamples)
    n_workers, seed = effective_n_jobs(read_n_jobs(n_jobs)), read_seed(random_state)

    store = None
    if checkpoint is not None:
        identity = {
            "X": fingerprint([Layout.of(X).names, row_hashes(X)]),
            "y": fingerprint([labels, classes.tolist()]),
            "methods": fingerprint(entrants),
            "protocol": fingerprint(protocol),
            "bayesquant version": version("bayesquant"),
            "level": level,
            "n_resamples": n_resamples,
            "random_state": None if random_state is None else seed,
        }
        store = Checkpoint(checkpoint, identity)
        seed = store.adopt_seed(seed)
    plan = protocol._plan(X, labels, classes, seed)
    settings = Settings(classes, plan.own_share, level, n_resamples, seed)

    records: list[Record] = []
    with tqdm(total=plan.n_trials, desc="Comparing", unit="bag", disable=not progress, leave=False) as bar:
        for batch in _batches(X, plan, entrants, settings, store, n_jobs, n_workers):
            records += batch
            bar.update(len(batch))
    results = [result for record in records for result in record["methods"].values()]
    if all(result["error"] for result in results):
        raise ValueError(f"Every method failed in every trial. The first failure was {results[0]['error']}")
    return Study(records, list(entrants), settings, plan.labelled_counts / plan.labelled_counts.sum(), order)


def read_protocol(protocol: Any, default: Protocol) -> Protocol | Bags:
    if protocol is not None and not isinstance(protocol, Protocol | Bags):
        raise TypeError(
            f"protocol must be Uniform(), Natural(), Dirichlet(...), Grid() or Bags(...), not {protocol!r}."
        )
    return default if protocol is None else protocol


def read_class_order(class_order: Any, y: Any, classes: pd.Index) -> Array | None:
    """The classes' positions from lowest to highest, or None if they have no order."""
    if class_order is None:
        dtype = as_column(y, "y").dtype
        if not (isinstance(dtype, pd.CategoricalDtype) and dtype.ordered):
            return None
        class_order = [label for label in dtype.categories if label in classes]
    if len(class_order) != len(classes) or set(class_order) != set(classes):
        raise ValueError(f"class_order must list each of {listed(classes)} once, not {listed(class_order)}.")
    return np.array([list(classes).index(label) for label in class_order])


def _batches(
    X: Any,
    plan: Plan,
    methods: dict[str, Any],
    settings: Settings,
    store: Checkpoint | None,
    n_jobs: int | None,
    n_workers: int,
) -> Iterator[list[Record]]:
    """Yield every batch's records: first those that were kept, then the rest as they finish."""
    firsts = np.cumsum([0, *map(len, plan.bags)]).tolist()
    pending: dict[int, list[int]] = {}
    for labelled_set, bags in enumerate(plan.bags):
        for start in range(0, len(bags), BATCH):
            if store and (kept := store.load(firsts[labelled_set] + start)):
                yield kept
            else:
                pending.setdefault(labelled_set, []).append(start)

    def run(tasks: list[Any]) -> Iterator[Any]:
        return run_tasks(methodcaller("run"), tasks, n_jobs=n_jobs, progress=False, label="")

    groups = [{name: methods[name] for name in names} for names in sharing_groups(methods)]
    y = np.asarray(settings.classes.tolist())[plan.labels]
    # Only as many labelled sets' fitted methods are held as keep the workers busy.
    for wave in batched(pending, n_workers):
        drawn = {labelled_set: plan.draw(labelled_set) for labelled_set in wave}
        fittings = [
            Fitting(settings, labelled_set, group, X, rows, y[rows], bags)
            for labelled_set, (rows, bags) in drawn.items()
            for group in groups
        ]
        teams = dict(zip(wave, batched(run(fittings), len(groups)), strict=True))
        parts = [
            (labelled_set, slice(start, start + BATCH))
            for labelled_set in wave
            for start in pending[labelled_set]
        ]
        # Each batch holds copies of its bags' rows, so they too are made a few at a time.
        for some in batched(parts, 16 * n_workers):
            batches = [
                Batch(
                    settings, s, firsts[s] + part.start, plan.bags[s][part], [t.batch(part) for t in teams[s]]
                )
                for s, part in some
            ]
            for records in run(batches):
                if store:
                    store.save(records)
                yield records
