"""How error in the densities displaces the row-by-row mixture's weights from the true prevalence."""

import numpy as np
from scipy.linalg import eigh

from bayesquant.mixture.mode import mixture_mode
from bayesquant.mixture.moments import class_moments, responsibilities
from bayesquant.mixture.shrinkage import shrunk_moments
from bayesquant.mixture.simplex import tangent_basis
from bayesquant.mixture.testset import ScoredTestSet, flatten
from bayesquant.support.types import Array


def _balancing_scale(labelled: Array, labels: Array, prevalence: Array) -> Array:
    """Column factors under which labelled rows, weighted to this prevalence, give it back."""
    weights = (prevalence / np.bincount(labels))[labels]
    scale = np.ones(len(prevalence))
    for _ in range(100):
        returned = weights @ responsibilities(labelled, prevalence * scale) / prevalence
        scale = np.clip(scale / returned, 0.05, 20)
        if np.abs(returned - 1).max() < 1e-4:
            break
    return scale


def displacement_data(test: ScoredTestSet, ratios: Array, weights: Array, squares: Array) -> dict[str, Array]:
    """The constants of `models.mixture_model`, for ratios (rows, models, K) and rough squared shares.

    With u = r / (pilot . r), the weights that fit the test rows best are about
    pilot + J (M' q - 1), where M holds u's class means and J is its inverse information. M is
    estimated, and its error moves those weights along `axes`, independently on each.
    """
    n_classes = ratios.shape[-1]
    flat, flat_weights = flatten(ratios, weights)
    pilot, scale = test.pilot, np.ones(n_classes)
    for _ in range(2):
        scale = _balancing_scale(test.labelled_ratios, test.labels, pilot)
        pilot = mixture_mode(flat * scale, flat_weights, pseudo_counts=1.0, tolerance=1e-3)

    def relative(values: Array) -> Array:
        return values * scale / (values @ (scale * pilot))[..., None]

    labelled = relative(test.labelled_ratios)
    everyone = np.concatenate([labelled, relative(test.sample.reshape(-1, n_classes))])
    moments = shrunk_moments(
        test, labelled, *class_moments(labelled, test.labels, everyone, test.memberships())
    )
    basis, offsets = tangent_basis(n_classes), moments.means - 1
    information = np.tensordot(pilot, moments.covariances, 1) + (offsets.T * pilot) @ offsets
    information = basis @ information @ basis.T + 1e-6 * np.eye(n_classes - 1)

    # Axes on which one row's information is 1 and the density error is uncorrelated; J = axes' axes.
    error = basis @ np.tensordot(squares, moments.mean_covariances, 1) @ basis.T
    axes = eigh(error, information)[1].T @ basis
    rows = relative(ratios)
    flat_rows = rows.reshape(-1, n_classes)
    slope = flat_weights @ (flat_rows - 1)
    seen = flat_weights @ ((flat_rows - 1) @ axes.T) ** 2 + (axes**2) @ (1 / pilot**2)
    return {
        "densities": rows,
        "row_weights": weights,
        "pilot": pilot,
        "axes": axes,
        "expected_offsets": offsets @ axes.T,
        "error_variances": np.einsum("ja,kab,jb->kj", axes, moments.mean_covariances, axes, optimize=True)
        + 1e-14,
        "best_offset": axes @ slope / seen,
        "best_precision": seen,
        "extreme_rows": everyone[everyone.argmax(axis=0)],
    }
