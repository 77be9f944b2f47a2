"""Every likelihood as a PyMC model. Importing this imports PyMC.

A builder takes all of its numbers as a dictionary and holds them in `pm.Data`, so that one compiled
model serves every data set of the same shape.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesquant.mixture.counts import Counts
from bayesquant.mixture.shares import SharePrior
from bayesquant.mixture.summary import Summary
from bayesquant.support.types import Array

type Data = dict[str, Array]
type RowSource = tuple[Array, Array]  # density rows (rows, K), and the class of each

PER_ROW = ("densities", "row_weights")  # the data whose length may change without compiling again
OBSERVED = ("test_counts", "test_shares")  # like those, each needs a `pm.Data` of its own
SOFT_FLOOR = 0.1  # relative to the pilot's mixture density, below which the log is continued


class PackedData(dict[str, Array]):
    """Data whose constants share one `pm.Data`, since each of those adds much to nutpie's compile time."""

    @property
    def constants(self) -> Data:
        return {name: value for name, value in self.items() if name not in PER_ROW + OBSERVED}

    @property
    def shared(self) -> Data:
        """The value of each `pm.Data`."""
        vector = np.concatenate([value.ravel() for value in self.constants.values()], dtype=float)
        return {name: self[name] for name in PER_ROW + OBSERVED if name in self} | {"constants": vector}


def hold(data: Data) -> dict[str, Any]:
    """Put the arrays in the current model as `pm.Data`. Only the number of rows may change later."""
    held = {}
    for name, value in (data.shared if isinstance(data, PackedData) else data).items():
        variable = pm.Data(name, value)
        held[name] = variable if name in PER_ROW else pt.specify_shape(variable, value.shape)
    if isinstance(data, PackedData):
        vector, start = held.pop("constants"), 0
        for name, value in data.constants.items():
            held[name], start = vector[start : start + value.size].reshape(value.shape), start + value.size
    return held


def _new_model(n_classes: int, classes: Sequence[Any] | None) -> pm.Model:
    return pm.Model(coords={"class": list(range(n_classes) if classes is None else classes)})


def _soft_log(x: Any) -> Any:
    """The log, continued as a quadratic near zero, since apparent weights may leave the simplex."""
    below = pt.minimum(x / SOFT_FLOOR - 1, 0)
    return pt.log(pt.maximum(x, SOFT_FLOOR)) + below - below**2 / 2


def _observe_rows(
    weights: Any, held: dict[str, Any], log: Callable[[Any], Any], source: RowSource | None
) -> None:
    """Each row's densities are observed, with likelihood weights . densities, averaged in log over models."""
    n_models, n_classes = held["densities"].get_value(borrow=True).shape[1:]

    def logp(rows: Any, mixture: Any, row_weight: Any, model_share: Any) -> Any:
        mixed = pt.dot(rows.reshape((-1, n_classes)), mixture.ravel()[:n_classes])
        return row_weight * log(mixed).reshape((-1, n_models)).mean(axis=-1)

    def random(
        mixture: Array, row_weight: Array, model_share: Array, rng: Any = None, size: Any = None
    ) -> Array:
        if source is None:
            raise NotImplementedError(
                "Densities alone cannot generate rows; there are no labelled ones to draw."
            )
        rows, labels = source
        chance = (np.maximum(mixture.ravel()[:n_classes], 0) / np.bincount(labels))[labels]
        drawn = rows[rng.choice(len(rows), size=size, p=chance / chance.sum())]
        return np.repeat(drawn[..., None, :], n_models, axis=-2)

    pm.CustomDist(
        "rows",
        weights,
        held["row_weights"],
        np.full(n_models, 1 / n_models),
        logp=logp,
        random=random,
        signature="(k),(),(f)->(f,k)",
        observed=held["densities"],
    )


def plain_data(densities: Array, weights: Array, prior: Array) -> Data:
    return {"densities": densities, "row_weights": weights, "prior": prior}


def plain_model(
    data: Data, classes: Sequence[Any] | None = None, source: RowSource | None = None
) -> pm.Model:
    """The mixture with exact densities."""
    with _new_model(len(data["prior"]), classes) as model:
        held = hold(data)
        _observe_rows(pm.Dirichlet("prevalence", held["prior"], dims="class"), held, pt.log, source)
    return model


def mixture_model(
    data: Data, classes: Sequence[Any] | None = None, source: RowSource | None = None
) -> pm.Model:
    """The mixture with fitted densities, whose error moves the rows' weights off the prevalence."""
    with _new_model(len(data["prior"]), classes) as model:
        model.add_coord("axis", range(len(data["axes"])))
        held = hold(data)
        prevalence = pm.Dirichlet("prevalence", held["prior"], dims="class")
        expected = prevalence @ held["expected_offsets"]
        variance = prevalence**2 @ held["error_variances"]
        # The offset is Normal(expected, variance). It is sampled as a residual about where the
        # rows will put it, which keeps it independent of prevalence whether they are few or many.
        precision = 1 / variance + held["best_precision"]
        centre = (expected / variance + held["best_precision"] * held["best_offset"]) / precision
        scale = precision**-0.5
        residual = pm.Normal(
            "density_error", (expected - centre) / scale, pt.sqrt(variance) / scale, dims="axis"
        )
        apparent = held["pilot"] + (centre + scale * residual) @ held["axes"]
        apparent = pm.Deterministic("apparent_prevalence", apparent, dims="class")
        _observe_rows(apparent, held, _soft_log, source)
        # The mixture must stay a density on labelled rows too, even of a class that the test set lacks.
        shortfall = pt.minimum(held["extreme_rows"] @ apparent, 0)
        pm.Potential("stays_positive", -(shortfall**2).sum() / 2)
    return model


def summary_data(summary: Summary, prior: Array) -> Data:
    fitted, share_prior = summary.fitted, SharePrior(prior + summary.known_counts[0], summary.sizes[0])
    data = {
        "concentrations": share_prior.concentrations,
        "stretch": np.array(share_prior.padded_size / share_prior.size),
        "padding": share_prior.prior / (2 * share_prior.size),
        "class_means": fitted.class_means,
        "test_mean": fitted.test_means[0],
    }
    if summary.n_classes > 2:
        mean, square = summary.rough_moments(prior)
        return data | {
            "noise_root": np.linalg.cholesky(fitted.test_noise(mean) + fitted.labelled_noise(square))[0]
        }
    return data | {
        "test_variances": np.array([fitted.test_noise(alone[None])[0, 0, 0] for alone in np.eye(2)]),
        "mean_variances": fitted.mean_covariances[:, 0, 0] - fitted.leaks**2,
        "leaks": fitted.leaks,
    }


def summary_model(data: Data) -> pm.Model:
    """The summary form, for the test set's padded shares; `SharePrior` turns those into prevalence."""
    with _new_model(len(data["concentrations"]), None) as model:
        held = hold(data)
        shares = (
            held["stretch"] * pm.Dirichlet("padded_share", held["concentrations"], dims="class")
            - held["padding"]
        )
        residual = held["test_mean"] - shares @ held["class_means"]
        if "noise_root" in held:
            noise = pm.MvNormal.dist(pt.zeros_like(residual), chol=held["noise_root"])
            pm.Potential("test_mean_fit", pm.logp(noise, residual))
            return model
        present = pt.clip(shares, 0, 1)
        sd = pt.sqrt(present @ held["test_variances"] + present**2 @ held["mean_variances"])
        up, down = (pt.maximum(present[k] * held["leaks"][k], 0.06 * sd) for k in (0, 1))
        # A difference of two exponentials is a mixture of one and minus the other.
        sides = [
            pt.log(scale / (up + down))
            + pm.logp(pm.ExGaussian.dist(0, sd, nu=scale), sign * (residual[0] + up - down))
            for sign, scale in ((1, up), (-1, down))
        ]
        pm.Potential("test_mean_fit", pt.logaddexp(*sides))
    return model


def output_rates_data(counts: Counts) -> Data:
    certain = counts.is_certain[:, None]
    return {
        "concentrations": np.where(certain, 1.0, counts.concentrations),
        "certain": certain.astype(float),
        "certain_rates": counts.summary.class_means,
    }


def output_rates(held: dict[str, Any]) -> Any:
    """Each class's distribution over the outputs, in a model that has the coordinates class and output."""
    dims = ("class", "output")
    free = pm.Dirichlet("uncertain_rates", held["concentrations"], dims=dims)
    return pm.Deterministic(
        "output_rates", free + held["certain"] * (held["certain_rates"] - free), dims=dims
    )


def counts_data(counts: Counts, prior: Array) -> Data:
    return output_rates_data(counts) | {"prior": prior, "test_counts": counts.test[0].astype(np.int64)}


def counts_model(
    data: Data, classes: Sequence[Any] | None = None, outputs: list[str] | None = None
) -> pm.Model:
    """The exact discrete model."""
    with _new_model(len(data["prior"]), classes) as model:
        model.add_coord("output", outputs or range(len(data["test_counts"])))
        held = hold(data)
        prevalence = pm.Dirichlet("prevalence", held["prior"], dims="class")
        total = held["test_counts"].sum()
        pm.Multinomial(
            "counts", total, prevalence @ output_rates(held), observed=model["test_counts"], dims="output"
        )
    return model
