"""Writing a file so that a failure leaves the old one as it was."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path


@contextmanager
def replacing(path: str | PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path to write, and move it onto `path` only if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".bayesquant-") as folder:
        scratch = Path(folder) / target.name
        yield scratch
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
