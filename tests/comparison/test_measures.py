import numpy as np
import pytest
from scipy import stats

from bayesquant.comparison import measures


def test_crps_of_normal_draws_matches_the_closed_form():
    draws = stats.norm(0.4, 0.05).ppf((np.arange(4000) + 0.5) / 4000)
    z = (0.47 - 0.4) / 0.05
    exact = 0.05 * (z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - 1 / np.sqrt(np.pi))
    assert measures.crps([0.47, 0.53], np.column_stack([draws, 1 - draws])) == pytest.approx(exact, rel=1e-3)
    assert measures.crps([0.47, 0.53], [[0.4, 0.6]]) == pytest.approx(0.07)


def test_match_distance_is_the_wasserstein_distance():
    p, q = np.random.default_rng(0).dirichlet(np.ones(5), 2)
    assert measures.match_distance(p, q) == pytest.approx(
        stats.wasserstein_distance(range(5), range(5), p, q)
    )


def test_intervals_by_hand():
    true, lower, upper = [0.0, 0.3, 0.7], [0.0, 0.4, 0.5], [0.1, 0.5, 0.6]
    assert measures.coverage(true, lower, upper) == pytest.approx(1 / 3)
    assert measures.width(lower, upper) == pytest.approx(0.1)
    assert measures.interval_score(true, lower, upper, 0.9) == pytest.approx(0.1 + 20 * 0.2 / 3)


def test_bias_and_efficiency_by_hand():
    true, estimate = [[0.5, 0.5], [0.2, 0.8]], [[0.6, 0.4], [0.5, 0.5]]
    assert measures.bias(true, estimate) == pytest.approx([0.2, -0.2])
    assert measures.efficiency(true, estimate, [0.01, 0.04]) == pytest.approx(0.5)


def test_mismatched_shapes_are_refused():
    with pytest.raises(ValueError, match="each class"):
        measures.absolute_error([0.5, 0.5], [1.0])
    with pytest.raises(ValueError, match="draws must have shape"):
        measures.crps([0.5, 0.5], [0.5, 0.5])
    with pytest.raises(ValueError, match="size"):
        measures.relative_error([0.5, 0.5], [0.5, 0.5], 0.001)
