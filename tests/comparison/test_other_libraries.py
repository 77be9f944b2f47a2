import numpy as np
import pytest
import quapy as qp
from mlquantify.counting import CC as TheirCC
from mlquantify.likelihood import EMQ as TheirEMQ
from quapy.method import aggregative, confidence
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.naive_bayes import GaussianNB

from bayesquant import BayesianQuantifier, comparison
from bayesquant.comparison import Uniform, compare_methods, measures


class Identity(ClassifierMixin, BaseEstimator):
    """Gives its input as its probabilities, so that both libraries read the same scores."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict_proba(self, X):
        return X

    def predict(self, X):
        return X.argmax(axis=1)


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [(name, k) for name in ("CC", "PCC", "ACC", "PACC", "EMQ", "KDEyML") for k in (2, 4)]
    + [("SMM", 2), ("DyS", 2)],
)
def test_baselines_agree_with_quapys(name, n_classes, scores):
    X, y = scores([300, 150, 200, 100][:n_classes])
    ours, theirs = (
        getattr(comparison, name)("precomputed").fit(X, y),
        getattr(aggregative, name)(Identity()).fit(X, y),
    )
    for counts in ([60, 240, 100, 50], [300, 0, 20, 0]):
        test = scores(counts[:n_classes], seed=1)[0]
        # QuaPy stops its iterations early, and expectation maximisation earliest.
        assert ours.predict(test) == pytest.approx(theirs.predict(test), abs=2e-3 if name == "EMQ" else 5e-4)


def test_measures_agree_with_quapys():
    rng = np.random.default_rng(0)
    true, estimate = rng.multinomial(20, rng.dirichlet(np.ones(5), (2, 50))) / 20
    assert measures.absolute_error(true, estimate) == pytest.approx(qp.error.ae(true, estimate))
    assert measures.squared_error(true, estimate) == pytest.approx(qp.error.se(true, estimate))
    assert measures.match_distance(true, estimate) == pytest.approx(qp.error.md(true, estimate))
    assert measures.relative_error(true, estimate, 20) == pytest.approx(
        qp.error.rae(true, estimate, eps=1 / 40)
    )
    assert measures.kl_divergence(true, estimate, 20) == pytest.approx(
        qp.error.kld(true, estimate, eps=1 / 40)
    )
    true, estimate = rng.dirichlet([1, 1], (2, 50))
    assert measures.bias(true, estimate)[1] == pytest.approx(qp.error.mean_bias_binary(true, estimate))

    region, true = (
        confidence.ConfidenceIntervals(rng.dirichlet([30, 20, 10], 200), 0.9),
        np.array([0.3, 0.4, 0.3]),
    )
    assert measures.coverage(true, region.I_low, region.I_high) == pytest.approx(region.coverage_soft(true))
    assert measures.interval_score(true, region.I_low, region.I_high, 0.9) == pytest.approx(
        region.mean_winkler_score(true)
    )


@pytest.mark.parametrize("names", [[0, 1, 2], ["z", "x", "y"]])
def test_their_quantifiers_enter_a_study_as_they_are(names, scores):
    X, y = scores([200, 200, 200], separation=3)
    methods = {
        "QuaPy PACC": aggregative.PACC(GaussianNB()),
        "QuaPy EMQ": aggregative.EMQ(GaussianNB()),
        "QuaPy bootstrap": confidence.AggregativeBootstrap(aggregative.PCC(GaussianNB()), n_test_samples=30),
        "QuaPy pre-trained": aggregative.CC(GaussianNB().fit(X, np.array(names)[y]), fit_classifier=False),
        "mlquantify CC": TheirCC(GaussianNB()),
        "mlquantify EMQ": TheirEMQ(GaussianNB()),
        "QuaPy HDy": aggregative.HDy(GaussianNB()),  # for two classes only
    }
    protocol = Uniform(8, n_labelled_sets=2, truth="bag")
    study = compare_methods(X, np.array(names)[y], methods, protocol=protocol, progress=False, random_state=0)
    summary = study.summary()
    assert summary["failed"].to_dict() == dict.fromkeys(methods, 0) | {"QuaPy HDy": 8}
    assert summary["absolute_error"].max() < 0.1  # classes in the wrong order would give about 0.3
    assert list(summary["width"].dropna().index) == ["QuaPy bootstrap"]
    assert not hasattr(methods["QuaPy PACC"].classifier, "classes_")


@pytest.mark.parametrize("kind", [BayesianQuantifier, comparison.KDEyML])
def test_our_quantifiers_work_in_quapys_evaluation(kind, scores):
    quantifier = kind(GaussianNB(), random_state=0).fit(*scores([300, 300, 300], separation=3))
    test = qp.data.LabelledCollection(*scores([400, 400, 400], separation=3, seed=1))
    protocol = qp.protocol.UPP(test, sample_size=200, repeats=6, random_state=0)
    error = qp.evaluation.evaluate(quantifier, protocol, "mae")
    assert error < 0.035
    assert qp.evaluation.evaluation_report(quantifier, protocol, ["ae"])["ae"].mean() == pytest.approx(error)
    assert qp.evaluation.evaluate_on_samples(quantifier, [test], "mae") < 0.035
