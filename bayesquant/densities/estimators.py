"""Scoring rows with scikit-learn classifiers and density estimators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from scipy.special import logsumexp
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from bayesquant.densities.softmax import softmax
from bayesquant.inputs.rows import take_rows
from bayesquant.support.text import listed
from bayesquant.support.types import Array

N_FOLDS = 5


class Model(Protocol):
    def probabilities(self, X: Any) -> Array:
        """Shape (rows, classes), with columns in the order of the classes."""


@dataclass(frozen=True)
class FoldModels:
    """Models that each score every test row.

    A labelled row is scored by the one model that did not see it, so a test row's score under each
    model has the distribution that the labelled rows show. A refit on all rows, or an average of
    the models' probabilities, would not.
    """

    models: Sequence[Model]
    description: str

    def score(self, X: Any) -> Array:
        return np.stack([model.probabilities(X) for model in self.models], axis=1)


def deal_folds(labels: Array, rng: np.random.Generator) -> list[tuple[Array, Array]]:
    """Stratified (training, held-out) rows. A class of two rows is in every training set."""
    shuffled = rng.permutation(len(labels))
    folds = np.empty(len(labels), dtype=int)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % N_FOLDS
    return [(np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)) for fold in np.unique(folds)]


def cross_fit(
    fit: Callable[[Any, Array], Model], X: Any, labels: Array, rng: np.random.Generator
) -> tuple[list[Model], Array]:
    """Fit a model for each fold, and return them with every row's held-out probabilities."""
    models, held_out = [], np.empty((len(labels), labels.max() + 1))
    for training, held in deal_folds(labels, rng):
        models.append(fit(take_rows(X, training), labels[training]))
        held_out[held] = models[-1].probabilities(take_rows(X, held))
    return models, held_out


def seeded_clone(estimator: Any, rng: np.random.Generator) -> Any:
    """A clone whose unset seeds are set, so that the quantifier's seed reproduces the whole fit."""
    copy = clone(estimator)
    unset = [k for k, v in copy.get_params().items() if k.split("__")[-1] == "random_state" and v is None]
    return copy.set_params(**{name: int(rng.integers(2**31)) for name in unset}) if unset else copy


def name_of(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return " + ".join(name_of(step) for _, step in estimator.steps if hasattr(step, "fit"))
    return type(estimator).__name__


@dataclass(frozen=True)
class Classifier:
    """A fitted classifier. Margins or bare predictions stand in where it has no probabilities."""

    fitted: Any
    classes: pd.Index

    def __post_init__(self) -> None:
        known = list(self.fitted.classes_)
        if set(known) != set(self.classes):
            raise ValueError(
                f"The classifier knows the classes {listed(known)}, but the labelled rows have "
                f"{listed(self.classes)}. Use the same labels, with rows of each; or pass its probabilities "
                "with estimator='precomputed'."
            )

    @classmethod
    def fit(cls, estimator: Any, X: Any, labels: Array, classes: pd.Index) -> "Classifier":
        # The user's own labels go in, since settings such as class_weight name them.
        if classes.inferred_type not in ("string", "integer", "boolean"):
            classes = pd.RangeIndex(len(classes))
        return cls(estimator.fit(X, classes.to_numpy()[labels]), classes)

    def probabilities(self, X: Any) -> Array:
        known = list(self.fitted.classes_)
        if hasattr(self.fitted, "predict_proba"):
            scores = np.asarray(self.fitted.predict_proba(X), dtype=float)
        elif hasattr(self.fitted, "decision_function"):
            margins = np.asarray(self.fitted.decision_function(X), dtype=float)
            scores = softmax(np.column_stack([-margins, margins]) if margins.ndim == 1 else margins)
        else:
            scores = (np.asarray(self.fitted.predict(X))[:, None] == self.fitted.classes_).astype(float)
        return scores[:, [known.index(label) for label in self.classes]]


@dataclass(frozen=True)
class ClassDensities:
    """One fitted density estimator for each class."""

    fitted: list[Any]
    log_mix: Array

    @classmethod
    def fit(cls, estimator: Any, X: Any, labels: Array, classes: pd.Index) -> "ClassDensities":
        fitted = []
        for k in range(len(classes)):
            rows = np.flatnonzero(labels == k)
            try:
                fitted.append(clone(estimator).fit(take_rows(X, rows)))
            except ValueError as error:
                raise ValueError(
                    f"{name_of(estimator)} could not be fitted to class {listed(classes[[k]])}, which has "
                    f"{len(rows)} rows in a training fold: {error}"
                ) from error
        return cls(fitted, np.log(np.bincount(labels) / len(labels)))

    def log_densities(self, X: Any) -> Array:
        return np.column_stack([density.score_samples(X) for density in self.fitted])

    def probabilities(self, X: Any) -> Array:
        # A kernel of bounded support can give zero density under every class.
        return softmax(np.maximum(self.log_densities(X), -1e300) + self.log_mix)


def raw_log_densities(scorer: Any, X: Any) -> Array | None:
    """Log densities of the rows themselves, averaged over folds, if the scorer models them."""
    models = [model for model in getattr(scorer, "models", ()) if isinstance(model, ClassDensities)]
    if not models:
        return None
    return logsumexp([model.log_densities(X) for model in models], axis=0) - np.log(len(models))
