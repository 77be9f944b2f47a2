import numpy as np
import pytest
from matplotlib.figure import Figure

from bayesquant import BayesianQuantifier, from_counts

MORE, LESS = "predicted 2 points more often", "predicted 2 points less often"


def test_other_priors_give_the_conjugate_posterior():
    posterior = from_counts(test=[9, 1], sensitivity=1, specificity=1, random_state=0)
    means = posterior.sensitivity([0.5, {0: 2, 1: 8}], drift=0).table["mean"].xs(1, level="class")
    expected = {"as fitted": 2 / 12, "prior 0.5": 1.5 / 11, "prior 2, 8": 9 / 20}
    assert means.to_dict() == pytest.approx(expected, abs=0.004)


def test_drift_is_the_rogan_gladen_estimate_at_the_drifted_rates():
    posterior = from_counts(test=[60_000, 40_000], sensitivity=0.9, specificity=0.8, random_state=0)
    result = posterior.sensitivity([], 0.02)
    assert result.table.loc[(MORE, 1), "mean"] == pytest.approx((0.4 - 0.22) / (0.92 - 0.22), abs=0.001)
    assert result.table.loc[(LESS, 1), "mean"] == pytest.approx((0.4 - 0.18) / (0.88 - 0.18), abs=0.001)
    assert result.table.loc[(MORE, 0), "mean"] == pytest.approx(1 - result.table.loc[(LESS, 1), "mean"])
    assert result.envelope.loc[1].tolist() == [
        result.table.loc[(MORE, 1), "lower"],
        result.table.loc[(LESS, 1), "upper"],
    ]
    assert result.table.loc["as fitted", "mean"].tolist() == posterior.mean.tolist()


def test_scores_drift_as_the_predicted_labels_that_they_stand_for():
    rng = np.random.default_rng(0)
    y, test = np.arange(30_000) % 3, np.arange(30_000) % 3
    X, rows = (np.where(rng.random(len(v)) < 0.03, rng.integers(3, size=len(v)), v) for v in (y, test))
    moves = []
    for form in (lambda v: v, lambda v: np.eye(3)[v]):
        posterior = BayesianQuantifier("precomputed", random_state=0).fit(form(X), y).posterior(form(rows))
        means = posterior.sensitivity([], 0.005).table["mean"].unstack()
        moves.append((means.loc["predicted 0.5 points more often"] - means.loc["as fitted"]).to_numpy())
    assert np.array(moves) == pytest.approx(np.full((2, 3), -0.005 / 0.97), abs=0.0008)


def test_drift_common_to_the_groups_leaves_their_difference():
    posterior = from_counts(
        test={"a": [600, 400], "b": [500, 500]}, sensitivity=0.9, specificity=0.8, random_state=0
    )
    levels, change = posterior.sensitivity(), posterior.sensitivity(of=lambda p: p.difference("b", "a"))
    assert np.ptp(levels.table["mean"].xs(("a", 1), level=["group", "class"])) > 0.05
    assert np.ptp(change.table["mean"].xs(1, level="class")) < 0.005
    segments = change.plot(ax=Figure().subplots()).collections[0].get_segments()
    assert np.array(segments)[:, :, 0] == pytest.approx(change.table.to_numpy()[1::2, 1:])
    assert len(levels.plot(ax=Figure().subplots()).collections) == 5


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"drift": 2}, ValueError, "0.02 for two points"),
        ({"drift": -0.01}, ValueError, "drift must be"),
        ({"priors": [0]}, ValueError, "prior must be positive"),
        ({"level": 95}, ValueError, "level must be"),
        ({"of": lambda p: p.mean}, TypeError, "of must return"),
    ],
)
def test_bad_settings_name_the_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        from_counts([[90, 10], [10, 90]], [60, 40]).sensitivity(**arguments)
