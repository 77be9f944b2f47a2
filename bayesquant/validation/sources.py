"""Where class densities come from: a population, SciPy distributions, or a fitted quantifier."""

from collections.abc import Mapping
from typing import Any

from sklearn.utils.validation import check_is_fitted

from bayesquant.quantifier import BayesianQuantifier
from bayesquant.support.text import listed
from bayesquant.validation.distributions import Distributions, is_distribution
from bayesquant.validation.nodes import Nodes
from bayesquant.validation.populations import Population
from bayesquant.validation.settings import read_named


def read_population(source: Any) -> Population:
    if isinstance(source, Population):
        return source
    if isinstance(source, list | tuple | Mapping):
        return Distributions(source)
    raise TypeError(
        "Expected a population such as Binormal(2), or a frozen SciPy distribution for each class, "
        f"not {type(source).__name__}."
    )


def read_source(source: Any) -> Nodes:
    if isinstance(source, BayesianQuantifier):
        check_is_fitted(source)
        return Nodes.held_out(source.densities_)
    if not isinstance(source, Population | list | tuple | Mapping):
        raise TypeError(
            "source must be a fitted BayesianQuantifier, a population such as Binormal(2), or a frozen "
            f"SciPy distribution for each class; got {type(source).__name__}."
        )
    return read_population(source).nodes


def check_same_classes(named: Mapping[Any, Nodes | Population]) -> None:
    (first, one), *others = named.items()
    for name, other in others:
        if list(other.classes) != list(one.classes):
            raise ValueError(
                f"{name!r} has the classes {listed(other.classes)}, but {first!r} has {listed(one.classes)}."
            )


def read_sources(sources: Any) -> dict[Any, Nodes]:
    """Sources by name. One that comes alone is named "features"."""
    if not isinstance(sources, Mapping) or any(is_distribution(value) for value in sources.values()):
        sources = {"features": sources}
    named = {name: read_source(source) for name, source in read_named(sources, "sources", "a source").items()}
    check_same_classes(named)
    return named
