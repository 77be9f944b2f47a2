"""Numbers as people read them."""

from collections.abc import Callable
from typing import Any

import numpy as np


def percent_format(widths: Any) -> Callable[[float], str]:
    """Percentages with enough decimals for an interval of the narrowest width to show two figures."""
    decimals = int(np.clip(-1 - np.floor(np.log10(max(np.min(widths), 1e-8))), 1, 5))
    return lambda share: f"{share:.{decimals}%}"
