"""Running a study's tasks through joblib, with progress."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

in_task = ContextVar("in_task", default=False)  # a task shows no progress bar of its own


def _on_one_thread[T](work: Callable[[Any], T], task: Any) -> T:
    # Threaded BLAS sums in another order, which would make results depend on n_jobs.
    token = in_task.set(True)
    try:
        with threadpool_limits(1):
            return work(task)
    finally:
        in_task.reset(token)


def run_tasks[T](
    work: Callable[[Any], T], tasks: Sequence[Any], *, n_jobs: int | None, progress: bool, label: str
) -> Iterator[T]:
    """Yield `work(task)` for each task, in order. Each task must carry its own seed."""
    results = Parallel(n_jobs=n_jobs, return_as="generator")(
        delayed(_on_one_thread)(work, task) for task in tasks
    )
    yield from tqdm(results, total=len(tasks), desc=label, disable=not progress, leave=False)
