"""The default estimator: a few strong models, chosen or stacked by the variance that they predict."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from bayesquant.densities.columns import Featuriser, as_frame, column_kinds
from bayesquant.densities.estimators import FoldModels, deal_folds
from bayesquant.inputs.rows import take_rows
from bayesquant.support.types import Array


@dataclass(frozen=True)
class Stack:
    featuriser: Featuriser
    model: Any

    def probabilities(self, X: Any) -> Array:
        f = self.featuriser.transform(X)
        return self.model.predict_proba(f.scaled if f.words is None else f.words)


def fit_default(X: Any, labels: Array, rng: np.random.Generator) -> tuple[FoldModels, Array]:
    table = X if sparse.issparse(X) else as_frame(X)
    kinds = None if sparse.issparse(X) else column_kinds(table)
    models, held_out = [], np.empty((len(labels), labels.max() + 1))
    for training, held in deal_folds(labels, rng):
        featuriser = Featuriser(kinds)
        f = featuriser.fit_transform(take_rows(table, training))
        model = LogisticRegression(max_iter=1000).fit(
            f.scaled if f.words is None else f.words, labels[training]
        )
        models.append(Stack(featuriser, model))
        held_out[held] = models[-1].probabilities(take_rows(table, held))
    return FoldModels(models, "logistic regression, cross-fitted"), held_out
