"""Names and indexes that must be matched up, or refused, and never silently misread."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.special import expit

from bayesquant import BayesianQuantifier, from_counts

LABELLED, RATINGS = [[90, 10], [15, 85]], [[60, 30, 10, 0, 0], [2, 8, 40, 45, 5]]


@pytest.fixture
def mail():
    rng = np.random.default_rng(0)
    is_spam = rng.random(300) < 0.3
    score = expit(rng.normal(4 * is_spam - 2, 2))
    table = pd.DataFrame({"score": score, "label": np.where(is_spam, "spam", "ham")})
    return table, BayesianQuantifier("precomputed", random_state=0).fit(table["score"], table["label"])


@pytest.mark.parametrize(
    ("test", "classes"),
    [
        ({"ill": 300, "well": 700}, ["well", "ill"]),
        ({"Positive": 300, "Negative": 700}, None),
        ({2: 300, 1: 700}, None),
        (pl.Series([True] * 300 + [False] * 700).value_counts(), None),
    ],
)
def test_named_counts_meet_their_unnamed_columns(test, classes):
    expected = from_counts(LABELLED, [700, 300], random_state=0).draws
    assert np.array_equal(from_counts(LABELLED, test, classes=classes, random_state=0).draws, expected)


def test_named_counts_of_unknown_order_are_refused():
    with pytest.raises(ValueError, match="nothing says which"):
        from_counts(test={"normal": 127, "abnormal": 23}, sensitivity=0.96, specificity=0.89)
    with pytest.raises(ValueError, match="nothing says which"):
        from_counts(RATINGS, {1: 55, 2: 28, 3: 13, 4: 4})


def test_a_crosstabs_margins_are_not_a_class(mail):
    truth, predicted = mail[0]["label"], mail[0]["score"] > 0.5
    plain, totalled = (
        from_counts(pd.crosstab(truth, predicted, margins=margins), predicted.value_counts(), random_state=0)
        for margins in (False, True)
    )
    pd.testing.assert_frame_equal(totalled.summary(), plain.summary())


def test_outputs_in_another_spelling_or_scale_are_refused():
    with pytest.raises(ValueError, match="same type and spelling"):
        from_counts(pd.DataFrame(LABELLED, columns=["ham", "spam"]), {"ham": 700, "Spam": 300})
    with pytest.raises(ValueError, match="same type and spelling"):
        BayesianQuantifier("precomputed").fit([0, 0, 1, 1], [0, 0, 1, 1]).posterior([0.0, 0.25, 0.9])


def test_score_columns_are_known_by_name(mail):
    spam, quantifier = mail[0]["score"], mail[1]
    expected = quantifier.predict(spam)
    assert quantifier.predict((1 - spam).rename("ham")) == pytest.approx(expected, abs=0.003)
    quantifier.fit(np.column_stack([1 - spam, spam]), mail[0]["label"])
    named = {"p_spam": spam, "p_ham": 1 - spam}
    assert quantifier.predict(pd.DataFrame(named)) == pytest.approx(expected, abs=0.003)
    assert quantifier.predict(pa.table(named)) == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("name", ["groups", "sample_weight", "labels"])
def test_a_column_with_the_index_in_another_order_is_refused(mail, name):
    table, quantifier = mail
    column = table["score" if name == "sample_weight" else "label"]
    shuffled = table["score"].sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=f"{name} has the same index as X in another order"):
        quantifier.posterior(shuffled, **{name: column})
    with pytest.raises(ValueError, match="another order"):
        quantifier.posterior(dd.from_pandas(shuffled, 2), **{name: column[shuffled.index]})
    with pytest.raises(ValueError, match="y has the same index"):
        quantifier.fit(shuffled, table["label"])
    # An index with other labels says nothing against the positions.
    assert quantifier.posterior(table["score"].rename(lambda i: i + 7), **{name: column}).mean.notna().all()


def test_a_gap_does_not_rename_integer_categories():
    rng = np.random.default_rng(0)
    y = np.arange(100) % 2
    codes = pd.Series(2 * y + rng.integers(3, size=100))
    quantifier = BayesianQuantifier(random_state=0).fit(codes.astype("category").to_frame(), y)
    whole, gappy = (
        quantifier.log_densities(column.astype("category").to_frame())
        for column in (codes, codes.where(codes.index > 0))
    )
    pd.testing.assert_frame_equal(gappy[1:], whole[1:])


def test_a_dated_group_is_found_as_it_is_printed(mail):
    days = pd.date_range("2024-01-01", periods=2).repeat(150).date
    posterior = mail[1].posterior(mail[0]["score"], groups=days)
    by_text, by_date = posterior.difference("2024-01-02", days[0]), posterior.difference(days[-1], days[0])
    assert np.array_equal(by_text.draws, by_date.draws)


@pytest.mark.parametrize("names", [("well", "ill"), (0, 1), ("negative", "positive")])
def test_a_diagnostic_tests_results_may_be_named_for_the_classes_or_not(names):
    settings = {"sensitivity": 0.96, "specificity": 0.89, "classes": ["well", "ill"], "random_state": 0}
    named = from_counts(test={names[1]: 23, names[0]: 127}, **settings)
    assert np.array_equal(named.draws, from_counts(test=[127, 23], **settings).draws)
