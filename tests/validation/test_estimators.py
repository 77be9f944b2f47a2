import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from bayesquant import validation as v


def test_the_maximum_is_where_the_paper_puts_it():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(150):
        population = v.Binormal(rng.choice([0.001, 0.1, 1, 4]))
        logs = population.log_densities(population.sample(rng.random(), rng.integers(1, 200), rng)[0])
        ratio = np.exp(logs[:, 1] - logs[:, 0])
        found = v.maximum_likelihood(logs).iloc[1]
        seen.add(found["estimate"] if found["status"] == "boundary" else found["status"])
        if ratio.mean() <= 1 or (1 / ratio).mean() <= 1:
            assert (found["status"], found["estimate"]) == ("boundary", float(ratio.mean() > 1))
        else:
            root = brentq(lambda q, r=ratio: np.sum((r - 1) / (1 + q * (r - 1))), 0, 1)
            information = np.sum(((ratio - 1) / (1 + root * (ratio - 1))) ** 2)
            assert found["estimate"] == pytest.approx(root, abs=1e-6)
            assert found["standard_error"] == pytest.approx(information**-0.5, rel=1e-4)
    assert seen == {0, 1, "interior"}


def test_the_maximum_for_many_classes_meets_the_optimality_conditions():
    population = v.GaussianClasses(6, 1.0)
    logs = population.log_densities(population.sample([0, 0, 0.1, 0.2, 0.3, 0.4], 300, 1)[0])
    estimate, f = v.maximum_likelihood(logs)["estimate"].to_numpy(), np.exp(logs)
    slopes = (f / (f @ estimate)[:, None]).mean(axis=0)
    assert (estimate == 0).any()
    assert slopes[estimate > 0] == pytest.approx(1, abs=1e-7)
    assert (slopes[estimate == 0] < 1).all()


def test_classes_that_no_row_tells_apart_are_not_identified():
    logs = v.Binormal(2).log_densities(v.Binormal(2).sample(0.3, 200, 0)[0])
    pair, found = v.maximum_likelihood(logs), v.maximum_likelihood(logs[:, [0, 1, 1]], classes=list("abc"))
    assert found["status"].tolist() == ["interior", "not identified", "not identified"]
    assert found["estimate"][0] == pytest.approx(pair["estimate"][0])
    assert found.loc[1, ["lowest", "highest"]].tolist() == pytest.approx([0, pair["estimate"][1]])
    assert v.maximum_likelihood(logs[:, [0, 0]])["estimate"].isna().all()


def test_twin_classes_that_are_both_absent_are_identified():
    found = v.maximum_likelihood(np.tile([-1.0, -3.0, -3.0], (5, 1)))
    assert found["estimate"].tolist() == [1, 0, 0]


def test_mean_matching_is_the_papers_formula_and_is_not_clipped():
    found = v.sample_mean_matching([0.0, 1.0, 2.0], class_means={"no": 2.0, "yes": 6.0}).iloc[1]
    assert (found["class"], found["status"]) == ("yes", "outside")
    assert [found["estimate"], found["standard_error"]] == pytest.approx([-0.25, 1 / 4 / np.sqrt(3)])
    assert v.sample_mean_matching([1.0, 2.0], class_means=[3, 3])["status"].eq("not identified").all()


def test_mean_matching_with_labelled_rows_has_honest_errors_in_any_units():
    population, q, rng = v.GaussianClasses(3, 3.0, 4, 1), np.array([0.6, 0.3, 0.1]), np.random.default_rng(0)
    scores = []
    for _ in range(120):
        (X, y), test = population.sample([1 / 3] * 3, 300, rng), population.sample(q, 300, rng)[0]
        found = v.sample_mean_matching(test, X, y)
        scores.append((found["estimate"] - q) / found["standard_error"])
    assert np.abs(np.std(scores, axis=0) - 1).max() < 4 / np.sqrt(2 * 120)
    units = np.array([1e6, 1, 1e-6, 1, 1])
    shuffled = pd.DataFrame(test * units, columns=list("abcde")).iloc[:, ::-1]
    again = v.sample_mean_matching(shuffled, pd.DataFrame(X * units, columns=list("abcde")), y)
    assert again["estimate"].to_numpy() == pytest.approx(found["estimate"].to_numpy())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X_test": [1.0]}, "either labelled rows"),
        ({"X_test": [np.nan], "class_means": [0, 1]}, "missing"),
        ({"X_test": [[1.0, 2.0]], "class_means": [0, 1]}, "2 features"),
        ({"X_test": ["a"], "class_means": [0, 1]}, "numbers"),
    ],
)
def test_mean_matching_names_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        v.sample_mean_matching(**arguments)
