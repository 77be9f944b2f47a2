import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.special import softmax

from bayesquant import AssumptionWarning, BayesianQuantifier, from_counts, from_log_densities


def scores(y, rng):
    """Three classes; a label of 3 is a fourth that looks like none of them."""
    return softmax(2.5 * rng.normal(2.5 * np.eye(4)[y, :3]), axis=1)


def fitted(rng, n_labelled):
    y = np.arange(n_labelled) % 3
    return BayesianQuantifier("precomputed", random_state=0).fit(scores(y, rng), y)


def test_few_labels_and_many_test_rows_raise_no_more_alarms_than_the_level():
    rng, p_values = np.random.default_rng(0), []
    with warnings.catch_warnings(action="ignore", category=AssumptionWarning):
        for _ in range(100):
            y = rng.choice(3, 3000, p=rng.dirichlet(np.ones(3)))
            p_values.append(fitted(rng, 120).posterior(scores(y, rng)).check().p_value)
    assert np.sum(np.array(p_values) < 0.05) <= stats.binom.ppf(0.99, 100, 0.05)
    assert min(p_values) < 0.2


def test_an_unlabelled_class_warns_by_default_and_the_plot_shows_it():
    rng = np.random.default_rng(1)
    with pytest.warns(AssumptionWarning, match="not a mixture of the labelled classes"):
        check = fitted(rng, 900).posterior(scores(rng.choice(4, 1000, p=[0.2, 0.2, 0.2, 0.4]), rng)).check()
    assert check.objects
    assert check.table.loc["least sure", "observed"] > check.table.loc["least sure", "expected"]
    bars = check.plot(Figure().subplots()).patches
    assert [bar.get_width() for bar in bars] == pytest.approx(check.table["observed"].tolist())


def test_one_bad_group_among_many_is_named():
    rng, groups = np.random.default_rng(2), np.repeat(np.arange(40), 150)
    with pytest.warns(AssumptionWarning, match="group 17"):
        fitted(rng, 900).posterior(scores(np.where(groups == 17, 3, groups % 3), rng), groups=groups)

    ratings = np.tile([110, 40, 50], (60, 1))
    ratings[17] = [40, 140, 20]
    with pytest.warns(AssumptionWarning, match="group 17"):
        from_counts([[750, 200, 50], [100, 200, 700]], ratings)


def test_ratings_give_the_p_value_of_a_chi_square_test():
    rates, test = np.array([[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]]), np.array([3430, 3100, 3470])
    middle = stats.chisquare([3100, 6900], [3000, 7000]).pvalue
    assert from_counts(rates * 1e7, test).check().p_value == pytest.approx(middle, rel=0.1)
    assert (
        from_counts(rates * 100, test).check().p_value > 0.5
    )  # the same gap is within a small labelled set's noise


def test_it_says_where_no_check_is_possible():
    for posterior in (from_counts([[90, 10], [10, 90]], [60, 40]), from_log_densities([[0, -2], [-1, 0]])):
        assert np.isnan(posterior.check().p_value)
        assert posterior.check().verdict.startswith("No check is possible")
        assert not posterior.check().objects
