"""The warnings that bayesquant raises."""

import os
import warnings
from pathlib import Path

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


class BayesquantWarning(UserWarning):
    """Base of the warnings below."""


class AssumptionWarning(BayesquantWarning):
    """The test set does not look like a mixture of the labelled classes."""


class SamplingWarning(BayesquantWarning):
    """The sampler's draws may not represent the posterior."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn, pointing at the user's line and not at ours."""
    warnings.warn(message, category, stacklevel=2, skip_file_prefixes=(_PACKAGE,))
