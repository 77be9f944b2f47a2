"""A softmax regression with weights shared by all classes, which recalibrates or stacks scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from bayesquant.support.types import Array


def softmax(logits: Array) -> Array:
    """Row-wise softmax. Column-major input is several times faster when classes are few."""
    values = logits - logits.max(axis=1, keepdims=True)
    np.exp(values, out=values)
    values /= values.sum(axis=1, keepdims=True)
    return values


@dataclass(frozen=True)
class SharedSoftmax:
    """P(class k) is proportional to exp(bias[k] + sum_j weights[j] * features[j][k])."""

    weights: Array
    bias: Array

    def __call__(self, features: Sequence[Array]) -> Array:
        logits = features[0] * self.weights[0]
        for weight, feature in zip(self.weights[1:], features[1:], strict=True):
            logits += weight * feature
        logits += self.bias
        return softmax(logits)

    @classmethod
    def fit(cls, features: Sequence[Array], labels: Array, centre: Array) -> "SharedSoftmax":
        """The mode under unit normal priors, around `centre` for the weights and zero for the biases."""
        stacked = np.stack([feature.T for feature in features])  # (feature, class, row)
        n_features, n_classes, n_rows = stacked.shape
        start = np.concatenate([centre, np.zeros(n_classes)])
        observed = np.concatenate(
            [stacked[:, labels, np.arange(n_rows)].sum(axis=1), np.bincount(labels, minlength=n_classes)]
        )

        def logits(parameters: Array) -> Array:
            return np.tensordot(parameters[:n_features], stacked, 1) + parameters[n_features:, None]

        def loss(parameters: Array) -> tuple[float, Array]:
            values = logits(parameters)
            top = values.max(axis=0)
            p = np.exp(values - top)
            total = p.sum(axis=0)
            p /= total
            expected = np.concatenate([np.tensordot(stacked, p, 2), p.sum(axis=1)])
            shift = parameters - start
            value = (top + np.log(total)).sum() - observed @ parameters + shift @ shift / 2
            return value, expected - observed + shift

        def curvature(parameters: Array) -> Array:
            p = softmax(logits(parameters).T).T
            centred = stacked - (stacked * p).sum(axis=1, keepdims=True)
            weighted = centred * p
            shared = weighted.reshape(n_features, -1) @ centred.reshape(n_features, -1).T
            cross = weighted.sum(axis=2)
            biases = np.diag(p.sum(axis=1)) - p @ p.T
            return np.block([[shared, cross], [cross.T, biases]]) + np.eye(len(start))

        found = minimize(
            loss, start, jac=True, hess=curvature, method="trust-exact", options={"gtol": 1e-3}
        ).x
        return cls(found[:n_features], found[n_features:])


def calibration_features(scores: Array) -> list[Array]:
    """Three views of a probability, which between them bend it at its ends and in its middle."""
    scores = np.asfortranarray(scores)
    return [np.log(scores + 1e-6), np.log(scores + 1e-2), scores]


@dataclass(frozen=True)
class Recalibration:
    """Turns a model's probabilities into density ratios f_k(x) / f(x), where f is the labelled rows' mix."""

    softmax: SharedSoftmax
    class_mix: Array

    @classmethod
    def fit(cls, scores: Array, labels: Array) -> "Recalibration":
        features = calibration_features(scores)
        fitted = SharedSoftmax.fit(features, labels, centre=np.array([1.0, 0.0, 0.0]))
        return cls(fitted, fitted(features).mean(axis=0))

    def ratios(self, scores: Array) -> Array:
        """Density ratios for scores of shape (rows, classes), in column-major order."""
        ratios = self.softmax(calibration_features(scores))
        ratios /= self.class_mix
        return ratios
