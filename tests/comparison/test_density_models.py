import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.ensemble import IsolationForest
from sklearn.mixture import GaussianMixture
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesquant import BayesianQuantifier
from bayesquant.comparison import compare_densities

COVARIANCE = [[1, 0.8], [0.8, 1]]


def rows(counts, seed):
    y = np.repeat([0, 1], counts)
    noise = np.random.default_rng(seed).multivariate_normal([0, 0], COVARIANCE, len(y))
    return pd.DataFrame(noise + np.outer(y, [2, 0]), columns=["u", "v"]), y


def fitted(estimator, columns=("u", "v"), m=50):
    X, y = rows([m, m], 0)
    return BayesianQuantifier(estimator, random_state=0).fit(X[list(columns)], y)


def test_the_true_family_wins_with_the_true_log_density():
    test = rows([160, 40], 1)[0]
    models = {
        "diagonal": fitted(GaussianMixture(covariance_type="diag"), m=1000),
        "full": fitted(GaussianMixture(), "vu", 1000),
    }
    table = compare_densities(models, test)
    true = np.log(
        sum(q * stats.multivariate_normal([m, 0], COVARIANCE).pdf(test) for q, m in ((0.8, 0), (0.2, 2)))
    )
    assert list(table.index) == ["full", "diagonal"]
    assert table.loc["full", "elpd"] == pytest.approx(true.sum(), abs=5)
    assert table.loc["diagonal", "elpd"] < true.sum() - 40


@pytest.mark.parametrize(
    ("estimator", "columns", "reason"),
    [
        (GaussianNB(), "uv", "unknown factor"),
        (GaussianMixture(), "u", "different variables"),
        (make_pipeline(StandardScaler(), GaussianMixture()), "uv", "another variable"),
        (IsolationForest(n_estimators=2), "uv", "not known to be a log density"),
        (KernelDensity(metric="manhattan"), "uv", "Euclidean"),
    ],
)
def test_likelihoods_of_different_things_are_refused(estimator, columns, reason):
    with pytest.raises(ValueError, match=reason):
        compare_densities(
            {"a": fitted(KernelDensity()), "b": fitted(estimator, columns)}, rows([20, 20], 1)[0]
        )
