"""Each row's most probable class. Importing this imports Numba."""

import numpy as np
from numba import njit

from bayesquant.support.types import Array


@njit(cache=True, nogil=True)
def most_probable(scores: Array) -> Array:
    """As `scores.argmax(axis=1)`, but with no branches to mispredict, and so several times faster."""
    votes = np.empty(len(scores), np.intp)
    for row in range(len(scores)):
        best, top = 0, scores[row, 0]
        for k in range(1, scores.shape[1]):
            best = k if scores[row, k] > top else best
            top = max(top, scores[row, k])
        votes[row] = best
    return votes
