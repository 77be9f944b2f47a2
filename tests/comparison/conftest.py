import numpy as np
import pytest
from scipy.special import softmax


@pytest.fixture
def scores():
    """Makes Gaussian classes' true probabilities at equal prevalence, and the rows' labels."""

    def make(counts, separation=2.0, seed=0):
        rng, y = np.random.default_rng(seed), np.repeat(np.arange(len(counts)), counts)
        step = separation / np.sqrt(2)  # any two classes' means are `separation` apart
        x = step * np.eye(len(counts))[y] + rng.standard_normal((len(y), len(counts)))
        return softmax(step * x, axis=1), y

    return make
