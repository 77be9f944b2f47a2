import numpy as np
import pandas as pd
import pytest

from bayesquant import from_counts, from_log_densities

TABLE = [[45, 5], [10, 40]]


def test_outputs_are_matched_by_name():
    labelled = pd.DataFrame(TABLE, index=["well", "ill"], columns=["negative", "positive"])
    named = from_counts(labelled, {"positive": 30, "negative": 70}, random_state=0)
    assert list(named.classes) == ["well", "ill"]
    np.testing.assert_array_equal(named.draws, from_counts(TABLE, [70, 30], random_state=0).draws)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labelled": TABLE}, "needs test"),
        ({"labelled": TABLE, "test": [0, 0]}, "empty"),
        ({"labelled": TABLE, "test": [0.7, 0.3]}, "not rates"),
        ({"labelled": TABLE, "test": [7, -3]}, "must hold counts"),
        ({"labelled": TABLE, "test": [7, 3, 1]}, "each of the 2 outputs"),
        ({"labelled": [[4, 5], [0, 0]], "test": [7, 3]}, "no rows of class 1"),
        ({"labelled": TABLE, "test": [7, 3], "classes": "abc"}, "2 distinct labels"),
        ({"test": [7, 3], "sensitivity": 0.9}, "both sensitivity and specificity"),
        ({"test": [7, 3], "sensitivity": 96, "specificity": 0.9}, "0.96 for 96%"),
        ({"test": [7, 3], "sensitivity": (0.9, 0.95), "specificity": 0.9}, "looks like a range"),
    ],
)
def test_bad_counts_are_refused_with_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        from_counts(**arguments)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[0.0, -1], [np.nan, 0]], "Row 1 .* NaN"),
        ([[0.0, -1], [-np.inf, -np.inf]], "Row 1 .* zero density"),
        ([[0.2, 0.8], [0.6, 0.4]], "holds probabilities"),
        ([0.0, -1], "shape"),
        (np.empty((0, 2)), "empty"),
    ],
)
def test_bad_log_densities_are_refused_with_the_cause(values, message):
    with pytest.raises(ValueError, match=message):
        from_log_densities(values)
