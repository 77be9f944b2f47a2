"""The type of every result: a tidy DataFrame that can draw itself."""

from importlib import import_module
from typing import Any, ClassVar, Self

import pandas as pd


class Table(pd.DataFrame):
    """A tidy DataFrame whose `plot()` draws the result. Anything derived from it is a plain DataFrame."""

    _metadata: ClassVar[list[str]] = ["_picture"]

    @classmethod
    def _with_plot(cls, data: Any, picture: str, **attributes: Any) -> Self:
        """`picture` names the function in `plots` that draws the table."""
        table = cls(pd.DataFrame(data).reset_index(drop=True))
        for name, value in {"_picture": picture, **attributes}.items():
            setattr(table, name, value)
        return table

    def plot(self, *args: Any, **options: Any) -> Any:
        """Draw the result, on `ax` if that is given, and return the Matplotlib axes."""
        return getattr(import_module("bayesquant.validation.plots"), self._picture)(self, *args, **options)
