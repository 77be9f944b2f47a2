import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from sklearn.mixture import GaussianMixture
from synthetic import features, fitted, scores

from bayesquant import BayesianQuantifier, from_counts, from_log_densities


def dirichlet_posterior(counts, **settings):
    return from_log_densities(
        np.where(np.repeat(np.eye(len(counts)), counts, axis=0), 0, -np.inf), random_state=0, **settings
    )


def test_intervals_and_tail_probabilities_match_the_beta_distribution():
    posterior, exact = dirichlet_posterior([36, 4]), stats.beta(5, 37)
    tail = optimize.minimize_scalar(lambda p: exact.ppf(p + 0.9) - exact.ppf(p), bounds=(0, 0.1)).x
    np.testing.assert_allclose(posterior.interval(0.9).loc[1], exact.ppf([tail, tail + 0.9]), atol=0.002)
    np.testing.assert_allclose(
        posterior.interval(0.9, "equal-tailed").loc[1], exact.interval(0.9), atol=0.001
    )
    assert posterior.probability_above(0.1)[1] == pytest.approx(exact.sf(0.1), abs=0.002)
    assert posterior.median[1] == pytest.approx(exact.median(), abs=0.001)


def test_the_region_holds_all_classes_at_once_and_the_intervals_do_not():
    counts = np.array([30, 5, 12, 50, 20])
    posterior, fresh = dirichlet_posterior(counts), np.random.default_rng(1).dirichlet(counts + 1, 50_000)

    def held(limits):
        return (
            ((fresh >= limits["lower"].to_numpy()) & (fresh <= limits["upper"].to_numpy())).all(axis=1).mean()
        )

    assert held(posterior.region(0.9)) == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 2000))
    assert held(posterior.interval(0.9)) < 0.7


def test_percentages_are_not_taken_for_shares():
    posterior = dirichlet_posterior([3, 4])
    with pytest.raises(ValueError, match="level must be"):
        posterior.interval(95)
    with pytest.raises(ValueError, match="threshold must"):
        posterior.probability_above(5)


def test_labels_stay_text_in_print_html_and_plots():
    posterior = dirichlet_posterior([3, 4, 5], classes=["<b>x</b>", r"$\oops & $6", "\x1b[31m"])
    assert "\x1b" not in repr(posterior)
    assert "&lt;b&gt;x&lt;/b&gt;" in posterior._repr_html_()
    for kind in ("density", "forest", "simplex"):
        figure = posterior.plot(kind).figure
        figure.canvas.draw()  # mathematics would fail to parse here
        assert any("<b>x</b>" in text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))


def test_the_forest_plot_draws_the_intervals():
    posterior = dirichlet_posterior([30, 4, 15])
    segments = np.array(posterior.plot("forest", level=0.8).collections[0].get_segments())
    np.testing.assert_allclose(segments[..., 0], posterior.interval(0.8))


def test_arviz_reads_the_tree():
    rng = np.random.default_rng(0)
    posterior = fitted(3, rng, prior=2).posterior(scores(500, [0.6, 0.3, 0.1], rng)[0])
    tree = posterior.to_datatree(prior=True, predictive=True)
    assert tree["posterior"]["prevalence"].dims == ("chain", "draw", "class")
    summary = az.summary(tree, var_names="prevalence", round_to="none")
    np.testing.assert_allclose(summary["mean"], posterior.mean)
    assert summary["ess_bulk"].min() > 1000
    assert summary["r_hat"].max() < 1.01
    replicated, observed = tree["posterior_predictive"]["counts"], tree["observed_data"]["counts"]
    assert (abs(replicated.mean(["chain", "draw"]) - observed) < 3 * replicated.std(["chain", "draw"])).all()
    for plot in (az.plot_dist, az.plot_forest, az.plot_prior_posterior):
        assert plot(tree, var_names=["prevalence"]).viz["figure"].item().axes


def test_loo_prefers_the_right_densities():
    rng = np.random.default_rng(0)
    (X, y), (test, _) = features(600, [0.5, 0.5], rng), features(200, [0.7, 0.3], rng)
    trees = {}
    for name, blur in {"right": 1e-6, "blurred": 3.0}.items():
        quantifier = BayesianQuantifier(GaussianMixture(reg_covar=blur), random_state=0).fit(X, y)
        trees[name] = quantifier.posterior(test).to_datatree(log_likelihood=quantifier.log_densities(test))
    assert az.compare(trees).index[0] == "right"
    exact = np.log(
        sum(
            q * stats.multivariate_normal(m).pdf(test) for q, m in zip([0.7, 0.3], 2 * np.eye(2), strict=True)
        )
    )
    assert az.loo(trees["right"]).elpd == pytest.approx(exact.sum(), abs=8)


def test_counts_carry_their_own_log_likelihood():
    tree = from_counts(
        test=pd.Series([70, 30]), sensitivity=0.9, specificity=0.9, random_state=0
    ).to_datatree(log_likelihood=True)
    assert az.loo(tree).elpd == pytest.approx(70 * np.log(0.7) + 30 * np.log(0.3) - 1, abs=0.3)
