"""Calling a method so that neither its failure nor its randomness reaches the rest of a study."""

import random
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from joblib import parallel_config

# Warning filters and the global generators belong to the process, and a Dask worker may have many threads.
_ONE_AT_A_TIME = threading.RLock()


@dataclass
class Outcome:
    seconds: float = 0.0
    error: str | None = None
    warning: str | None = None

    def then(self, later: "Outcome") -> "Outcome":
        return Outcome(self.seconds + later.seconds, self.error or later.error, later.warning or self.warning)


@contextmanager
def _global_seed(seed: int) -> Iterator[None]:
    """Other libraries draw from the global generators, so those are seeded, and put back afterwards."""
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.seed(seed)  # noqa: NPY002
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


@contextmanager
def isolated(seed: int) -> Iterator[Outcome]:
    """Time the block, on one core and from a fixed seed, and record its error and first warning."""
    outcome = Outcome()
    with (
        _ONE_AT_A_TIME,
        _global_seed(seed),
        parallel_config(backend="sequential"),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        for category in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
            warnings.simplefilter("ignore", category)
        start = time.perf_counter()
        try:
            yield outcome
        except Exception as error:
            outcome.error = f"{type(error).__name__}: {error}"
        outcome.seconds = time.perf_counter() - start
    if caught:
        outcome.warning = f"{caught[0].category.__name__}: {caught[0].message}"
