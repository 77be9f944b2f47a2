"""Turning a table of numbers, categories and text into features, with no set-up from the user."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import check_array

from bayesquant.support.text import listed
from bayesquant.support.types import Array

type Kind = Literal["number", "category", "text", "identifier", "date"]

FEWEST_ROWS_TO_SPOT_AN_IDENTIFIER = 20
MOST_CATEGORIES = 50  # a column's rarer values share one feature


def as_frame(X: Any) -> pd.DataFrame:
    """Any dense table, or list of texts, as a DataFrame."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return pd.DataFrame(X)
    if hasattr(X, "to_pandas"):
        return pd.DataFrame(X.to_pandas())
    values = np.asarray(X, dtype=object if isinstance(X, list) else None)
    frame = pd.DataFrame(values, copy=False).infer_objects()
    if (
        values.ndim != 2
        and column_kind(frame.iloc[:, 0]) == "number"
        or values.dtype.kind == "c"
        or not values.size
    ):
        check_array(
            np.array(values.tolist()).reshape(values.shape), ensure_all_finite=False
        )  # says what is wrong
    return frame


def column_kind(column: pd.Series) -> Kind:
    """How a column is used. Identifiers and dates are not: they tell labelled rows from test rows, not classes."""
    values = column.dropna()
    inferred = pd.api.types.infer_dtype(values)
    many = len(values) >= FEWEST_ROWS_TO_SPOT_AN_IDENTIFIER
    if inferred in ("datetime64", "datetime", "date", "period"):
        return "date"
    if inferred in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
        numbers = values.to_numpy(dtype=float)
        if not many or (numbers != np.round(numbers)).any() or not values.is_unique:
            return "number"
        steps = np.diff(numbers)
        counts_up = (steps > 0).all() or (steps < 0).all() or np.ptp(numbers) < 2 * len(numbers)
        return "identifier" if counts_up else "number"
    if inferred == "categorical":
        return "category"
    text = values.astype(str)
    distinct = pd.Series(text.unique())
    sample = distinct[:1000]
    if sample.str.fullmatch(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([T ]\d.*)?").all():
        return "date"
    # Scripts such as Chinese put no spaces between words.
    is_wordy = (sample.str.count(r"\s+\S") >= 1) | (sample.str.count(r"[^\x00-\u024f]") >= 6)
    if is_wordy.mean() > 0.5 and len(distinct) > min(MOST_CATEGORIES, len(text) / 4):
        return "text"
    return "identifier" if many and len(distinct) > 0.9 * len(text) else "category"


def column_kinds(frame: pd.DataFrame) -> list[Kind]:
    kinds = [column_kind(frame.iloc[:, j]) for j in range(frame.shape[1])]
    if kinds == ["identifier"]:  # a lone column can only be meant as the feature
        return ["number" if pd.api.types.is_numeric_dtype(frame.iloc[:, 0]) else "text"]
    if set(kinds) <= {"identifier", "date"}:
        raise ValueError(
            f"X has no features: its columns {listed(frame.columns)} hold only identifiers and dates."
        )
    return kinds


@dataclass(frozen=True)
class Features:
    """Rows in the forms that different models want."""

    plain: Array | None  # numbers as they are with gaps filled, then indicators; None if there are none
    scaled: Array | None  # the same on a common scale
    words: Any  # a sparse matrix, or None

    def take(self, rows: Array) -> "Features":
        return Features(
            *(None if form is None else form[rows] for form in (self.plain, self.scaled, self.words))
        )


def _of_kind(kinds: list[Kind], kind: Kind) -> list[int]:
    return [j for j, found in enumerate(kinds) if found == kind]


def _as_text(column: pd.Series) -> Array:
    return column.astype(object).where(column.notna(), "").astype(str).to_numpy(dtype=object)


class Featuriser:
    """Fitted to one fold's training rows, so that its held-out rows meet it as test rows will."""

    def __init__(self, kinds: list[Kind] | None) -> None:
        """`kinds` is None for a sparse matrix."""
        self._kinds = kinds

    def fit_transform(self, X: Any) -> Features:
        if self._kinds is None:
            self._largest = np.maximum(abs(_checked_sparse(X)).max(axis=0).toarray().ravel(), 1e-12)
            return self.transform(X)
        numbers = self._numbers(X)
        has_gaps = np.isnan(numbers)
        self._gappy = has_gaps.any(axis=0)
        sample = np.where(has_gaps.all(axis=0), 0, numbers[:: 1 + len(numbers) // 20_000])
        self._fill = np.nan_to_num(np.ma.median(np.ma.masked_invalid(sample), axis=0).filled(0))
        filled = np.where(np.isnan(sample), self._fill, sample)
        # Long tails are compressed about the typical deviation, for the sake of the smooth models.
        self._spread = np.abs(filled - self._fill).mean(axis=0)
        self._spread[self._spread == 0] = 1
        compressed = np.arcsinh((filled - self._fill) / (2 * self._spread))
        self._centre, self._sd = compressed.mean(axis=0), np.maximum(compressed.std(axis=0), 0.05)

        self._encoder = None
        if _of_kind(self._kinds, "category"):
            self._encoder = OneHotEncoder(
                handle_unknown="ignore", max_categories=MOST_CATEGORIES, sparse_output=False
            )
            self._encoder.fit(self._categories(X))
        self._vectorisers = [
            (j, TfidfVectorizer(sublinear_tf=True, max_features=200_000, **settings))
            for j in _of_kind(self._kinds, "text")
            for settings in _text_views(_as_text(X.iloc[:, j]))
        ]
        return self._assemble(
            X, numbers, [v.fit_transform(_as_text(X.iloc[:, j])) for j, v in self._vectorisers]
        )

    def transform(self, X: Any) -> Features:
        if self._kinds is None:
            return Features(None, None, _checked_sparse(X) @ sparse.diags_array(1 / self._largest))
        frame = as_frame(X.toarray() if sparse.issparse(X) else X)
        if frame.shape[1] != len(self._kinds):
            raise ValueError(f"X has {frame.shape[1]} columns, but the labelled rows had {len(self._kinds)}.")
        words = [vectoriser.transform(_as_text(frame.iloc[:, j])) for j, vectoriser in self._vectorisers]
        return self._assemble(frame, self._numbers(frame), words)

    def _numbers(self, frame: pd.DataFrame) -> Array:
        columns = frame.iloc[:, _of_kind(self._kinds or [], "number")]
        try:
            numbers = columns.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            texts = [name for name, column in columns.items() if not pd.api.types.is_numeric_dtype(column)]
            raise ValueError(
                f"Column {listed(texts)} held numbers in the labelled rows, but not here: {error}"
            ) from error
        if np.isinf(numbers).any():
            raise ValueError(
                f"Column {listed(columns.columns[np.isinf(numbers).any(axis=0)])} contains infinity."
            )
        return numbers

    def _categories(self, frame: pd.DataFrame) -> Array:
        return np.column_stack([_as_text(frame.iloc[:, j]) for j in _of_kind(self._kinds or [], "category")])

    def _assemble(self, frame: pd.DataFrame, numbers: Array, words: list[Any]) -> Features:
        gaps = np.isnan(numbers)
        indicators = [gaps[:, self._gappy]]
        if self._encoder is not None:
            indicators.append(self._encoder.transform(self._categories(frame)))
        filled = np.where(gaps, self._fill, numbers)
        compressed = (np.arcsinh((filled - self._fill) / (2 * self._spread)) - self._centre) / self._sd
        plain, scaled = np.hstack([filled, *indicators]), np.hstack([compressed, *indicators])
        text = sparse.hstack(words, format="csr") if words else None
        return Features(plain, scaled, text) if plain.shape[1] else Features(None, None, text)


def _checked_sparse(X: Any) -> Any:
    return sparse.csr_array(check_array(X, accept_sparse="csr", dtype=float))


def _text_views(texts: Array) -> list[dict[str, Any]]:
    """Words and their pairs; and pieces of words, unless there is so much text that they would take too long."""
    words = {"ngram_range": (1, 2), "token_pattern": r"\w+|[^\w\s]"}
    size = sum(map(len, texts))
    if size > 2e6:
        return [words | {"ngram_range": (1, 2 if size < 1e7 else 1)}]
    return [words, {"analyzer": "char_wb", "ngram_range": (2, 4)}]
